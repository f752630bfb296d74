GPU_PYTHON ?= python3.12

.PHONY: gpu-bundle

gpu-bundle: build-packages build/gpu-venv/stamp ## Write build/gpu-bundle, which tests and races a real GPU without a network
	cmake --preset gpu --log-level=WARNING
	cmake --build build/gpu --target tenspeed_gpu_library tenspeed_python tenspeed_onnxruntime
	scripts/make-gpu-bundle build/gpu-venv/bin/python build/gpu-bundle

build/gpu-venv/stamp: requirements/build.txt
	PYENV_VERSION=3.12 $(GPU_PYTHON) -m venv build/gpu-venv
	build/gpu-venv/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
