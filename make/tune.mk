.PHONY: bench-tune

bench-tune: .venv/bench.stamp module ## Tune real models, and check the promised gains in fresh processes
	@scripts/install-packages $(PHOTO_PACKAGES)
	$(WITH_TENSPEED) $(PYTHON) -m bench.tuned $(ARGS)
