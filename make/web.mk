# WebAssembly; see docs/web.md.

# The folder that has emcc. Debian's Emscripten is too old for C++20's ranges, so this one comes from conda-forge.
EMSCRIPTEN_BIN ?= $(CURDIR)/build/emscripten/bin
WITH_EMSCRIPTEN := PATH="$(EMSCRIPTEN_BIN):$$PATH"
WEB_BUILD := build/web

.PHONY: web test-web demo-web bench-web

web: build-packages $(EMSCRIPTEN_BIN)/emcc ## Build for WebAssembly, and write the npm package to dist/
	@scripts/install-packages node-typescript
	$(WITH_EMSCRIPTEN) emcmake cmake -G Ninja -B $(WEB_BUILD) --log-level=WARNING
	$(WITH_EMSCRIPTEN) cmake --build $(WEB_BUILD) --target tenspeed_package
	@mkdir -p dist
	$(WITH_EMSCRIPTEN) npm pack --silent --offline --pack-destination dist ./$(WEB_BUILD)/package

test-web: web page-browser .venv/bench.stamp module ## Drive the npm package in Node and in Chromium; screenshots go to build/web/screenshots
	@scripts/install-packages mate-backgrounds
	$(WITH_EMSCRIPTEN) $(WITH_TENSPEED) $(PYTHON) -m pytest tests/web $(ARGS)

test-all: test-web

demo-web: web .venv/bench.stamp ## Serve a page that inspects models and classifies photographs
	$(PYTHON) examples/web/export_resnet18.py $(WEB_BUILD)/resnet18
	$(PYTHON) examples/web/serve.py /=examples/web /tenspeed=$(WEB_BUILD)/package/dist /resnet18=$(WEB_BUILD)/resnet18 $(ARGS)

bench-web: web page-browser .venv/bench.stamp ## Time models in Chromium, beside the peak of a bare SIMD loop; ARGS=--help lists the options
	$(WITH_EMSCRIPTEN) $(PYTHON) -m bench.web $(ARGS)

$(CURDIR)/build/emscripten/bin/emcc:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or set EMSCRIPTEN_BIN to Emscripten 4's folder"; exit 1; }
	micromamba create --quiet --yes --prefix $(CURDIR)/build/emscripten --channel conda-forge emscripten=4.0.9
