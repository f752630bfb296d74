.PHONY: test-page page-browser

test-page: page-browser module ## Drive the page of `tenspeed explain` in Chromium; screenshots go to build/release/screenshots
	$(WITH_TENSPEED) $(PYTHON) -m pytest -m slow tests/explain $(ARGS)

# Its slow tests include those.
test-all: page-browser

page-browser: .venv/page.stamp
	@scripts/install-packages chromium fonts-dejavu-core
