ARM_PACKAGES := g++-aarch64-linux-gnu qemu-user googletest llvm-19

.PHONY: arm test-arm

arm: build-packages ## Cross-build the libraries, the command and the C++ tests for Arm64, in build/arm64
	@scripts/install-packages $(ARM_PACKAGES)
	cmake --preset arm64 --log-level=WARNING
	cmake --build --preset arm64

# The float kernels are the same on every core, so the two newer ones test only their own table.
test-arm: arm .venv/bench.stamp module ## Test the Arm64 build and a reduced one under QEMU, slowly; ARGS go to pytest
	QEMU_CPU=cortex-a53 ctest --preset arm64
	QEMU_CPU=max TENSPEED_TEST_ISA=i8mm ctest --preset arm64
	QEMU_CPU=cortex-a76 TENSPEED_TEST_ISA=dotprod GTEST_FILTER='Integer*:Dynamic*:MatMulNBits*:Narrow*' \
	  ctest --preset arm64 -R cpu
	$(WITH_TENSPEED) $(PYTHON) -m pytest tests/arm $(ARGS)

test-all: test-arm
