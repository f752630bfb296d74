# Each target installs what it needs and lacks: Debian's packages, and Python's into .venv.

SYSTEM_PYTHON ?= python3
PYTHON := .venv/bin/python
CLIENTS_PYTHON := build/clients/bin/python
BUILD := build/release
MINUTES ?= 20
WITH_TENSPEED := PYTHONPATH=$(CURDIR)/$(BUILD)/python
CXX_FILES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.c' '*.cpp' '*.cuh')

BUILD_PACKAGES := g++ cmake ninja-build ccache libhwy-dev libprotozero-dev libfmt-dev nlohmann-json3-dev \
                  libcli11-dev libflatbuffers-dev libxxhash-dev libre2-dev libstb-dev libtomlplusplus-dev \
                  libgtest-dev libgmock-dev pkgconf python3-xstatic-dagre
LINT_PACKAGES := git clang-format clang-tidy
SANITIZER_PACKAGES := clang libclang-rt-dev llvm
# OpenCV, which ultralytics imports, links these.
CLIENT_PACKAGES := libgl1 libglib2.0-0
EMULATION_PACKAGES := bochs bochs-term bochsbios vgabios isolinux syslinux-common xorriso busybox-static
PHOTO_PACKAGES := mate-backgrounds opencv-doc

# With these, checkouts in different folders share compiled objects.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

.PHONY: help setup build test test-all test-avx512 fuzz lint format demo bench configure module build-packages lint-packages
.PHONY: demo-text accuracy bench-clients wheel clients
# Ninja is parallel already, and two installers at once would fight over their locks.
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{ printf "  make %-14s %s\n", $$1, $$2 }'

setup: build-packages lint-packages .venv/test.stamp .venv/lint.stamp ## Install all that building, testing and linting need

build: configure ## Build the library, the command, the Python module and the C++ tests in build/release
	cmake --build --preset release

test: .venv/test.stamp build ## Run the C++ tests and the quick Python tests
	ctest --preset release
	$(WITH_TENSPEED) $(PYTHON) -m pytest -m "not slow"

test-all: test .venv/bench.stamp .venv/wheel.stamp clients ## Also run the slow tests, and the C++ tests under the sanitizers
	$(WITH_TENSPEED) $(PYTHON) -m pytest -m slow
	@scripts/install-packages $(SANITIZER_PACKAGES)
	cmake --workflow --preset asan
	cmake --workflow --preset tsan

test-avx512: configure ## Test the AVX-512 kernels in an emulator, slowly; ARGS go to GoogleTest
	@scripts/install-packages $(EMULATION_PACKAGES)
	cmake --build --preset release --target cpu_tests
	scripts/test-avx512 $(BUILD) $(ARGS)

fuzz: .venv/test.stamp module ## Fuzz the readers, then loading and running, for MINUTES=20 each under the sanitizers
	@scripts/install-packages $(SANITIZER_PACKAGES)
	cmake --preset asan --log-level=WARNING
	cmake --build --preset asan --target fuzz_readers fuzz_models
	$(WITH_TENSPEED) $(PYTHON) tests/fuzz/fuzz_seeds.py build/asan/corpus
	scripts/fuzz readers $(MINUTES) $(ARGS)
	scripts/fuzz models $(MINUTES) $(ARGS)

lint: lint-packages .venv/lint.stamp configure ## Check format, style and types; TIDY=all gives clang-tidy every file, not only changed ones
	@echo clang-format --dry-run --Werror; clang-format --dry-run --Werror $(wildcard $(CXX_FILES))
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m ruff check
	$(PYTHON) -m mypy
	scripts/tidy $(BUILD) $(TIDY)

format: lint-packages .venv/lint.stamp ## Format all C++ and Python code
	@echo clang-format -i; clang-format -i $(wildcard $(CXX_FILES))
	$(PYTHON) -m ruff check --select I --fix
	$(PYTHON) -m ruff format

demo: .venv/demo.stamp module ## Rank sentences with all-MiniLM-L6-v2, and time it beside ONNX Runtime
	$(WITH_TENSPEED) $(PYTHON) examples/semantic_search.py $(ARGS)

demo-text: .venv/demo.stamp module ## Quantise SmolLM2-135M to 4 bits, and answer a question with it
	$(WITH_TENSPEED) $(PYTHON) examples/generate_text.py $(ARGS)

bench: .venv/bench.stamp module ## Race ONNX Runtime on the benchmark models; ARGS=--help lists the options
	$(WITH_TENSPEED) $(PYTHON) -m bench $(ARGS)

accuracy: .venv/bench.stamp module ## Compare our quantiser's accuracy with ONNX Runtime's, on real weights
	@scripts/install-packages $(PHOTO_PACKAGES)
	$(WITH_TENSPEED) $(PYTHON) -m bench.accuracy $(ARGS)

bench-clients: clients module ## Race ONNX Runtime inside libraries that were written for it; ARGS=--help lists the options
	$(WITH_TENSPEED) $(CLIENTS_PYTHON) -m bench.clients $(ARGS)

wheel: build-packages .venv/wheel.stamp ## Write the sdist, the wheel and the stand-in for onnxruntime to dist/
	scripts/make-wheels $(CURDIR)/$(PYTHON) dist

clients: build/clients/stamp
	@scripts/install-packages $(CLIENT_PACKAGES)

# It sees .venv behind its own packages, so that PyTorch is installed once.
build/clients/stamp: .venv/bench.stamp
	$(PYTHON) -m venv build/clients
	echo $(CURDIR)/.venv/lib/*/site-packages > $$(echo build/clients/lib/*/site-packages)/shared.pth
	$(CLIENTS_PYTHON) -m pip install --quiet --disable-pip-version-check --no-warn-conflicts -r requirements/clients.txt
	@touch $@

module: configure
	cmake --build --preset release --target tenspeed_python

configure: build-packages .venv/build.stamp
	cmake --preset release --log-level=WARNING

build-packages:
	@scripts/install-packages $(BUILD_PACKAGES)

lint-packages:
	@scripts/install-packages $(LINT_PACKAGES)

# A Python from elsewhere than Debian brings its own venv module and headers.
$(PYTHON):
	@$(SYSTEM_PYTHON) -c 'import ensurepip, os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' \
	  2>/dev/null || scripts/install-packages python3-venv python3-dev
	$(SYSTEM_PYTHON) -m venv .venv

# The files include each other, so a change to any of them counts.
.venv/%.stamp: $(wildcard requirements/*.txt) | $(PYTHON)
	$(PYTHON) -m pip install --quiet --disable-pip-version-check -r requirements/$*.txt
	@touch $@

include $(wildcard make/*.mk)
