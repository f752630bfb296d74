"""These tests run on the emulator in tests/cuda/emulator, or with TENSPEED_TEST_GPU=real on GPU 0."""

import pytest

pytest.register_assert_rewrite("gpu_support")

from gpu_support import EMULATOR, IS_REAL, Driver  # noqa: E402


@pytest.fixture(autouse=True)
def _gpu_environment(monkeypatch):
    if not IS_REAL:
        if not (EMULATOR / "libcuda.so.1").exists():
            pytest.skip("the emulator needs the CUDA toolkit's headers and NVRTC")
        monkeypatch.setenv("TENSPEED_CUDA_LIBRARY_PATH", str(EMULATOR))
    monkeypatch.setenv("TENSPEED_UNTESTED_GPU", "1")


@pytest.fixture
def driver():
    return Driver()
