"""Runs models on the GPU, be it real or emulated, and compares them with the CPU's plain kernels."""

import contextlib
import ctypes
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tenspeed
import tenspeed.gpu
from support import Level, assert_same, session

IS_REAL = os.environ.get("TENSPEED_TEST_GPU") == "real"
EMULATOR = Path(tenspeed.__file__).parents[2] / "tests/cuda/emulator"

CUDA, ENGINE, CPU = "CUDAExecutionProvider", "TensorrtExecutionProvider", "CPUExecutionProvider"
EXACT = {"use_tf32": 0}
TYPES = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}

emulated_only = pytest.mark.skipif(IS_REAL, reason="it looks into the emulator")
real_only = pytest.mark.skipif(not IS_REAL, reason="it needs a real GPU")


def on_gpu(model, options=EXACT, level=Level.ORT_ENABLE_ALL, provider=CUDA, strict=True):
    """If strict, no node may fall back to the CPU."""
    return session(model, level, config={"tenspeed.strict": str(int(strict))}, providers=[(provider, options)])


def plain(model):
    return session(model, Level.ORT_DISABLE_ALL, config={"tenspeed.plain_kernels": "1"})


def assert_like_plain(model, *feeds, **settings):
    """Each feed runs three times: kernel by kernel, while the graph is made, and from the graph."""
    opened, oracle = on_gpu(model, **settings), plain(model)
    for feed in feeds:
        expected = oracle.run(None, feed)
        for _ in range(3):
            assert_same(opened.run(None, feed), expected, where=str({name: x.shape for name, x in feed.items()}))
    return opened


def normal(rng, *shape, dtype=np.float32, scale=1.0):
    return np.asarray(rng.standard_normal(shape) * scale).astype(dtype)


def kernels(opened):
    """Of the nodes that do work on the GPU."""
    return [node["kernel"] for node in opened.report()["nodes"] if node["provider"] != CPU and node["kernel"] != "view"]


def to_gpu(array, device=0):
    return tenspeed.OrtValue.ortvalue_from_numpy(array, "cuda", device)


class Driver:
    """The user's own side of CUDA."""

    def __init__(self):
        tenspeed.gpu.synchronize(0)
        self.library = ctypes.CDLL("libcuda.so.1" if IS_REAL else str(EMULATOR / "libcuda.so.1"))
        self.context = ctypes.c_void_p()
        assert self.library.cuDevicePrimaryCtxRetain(ctypes.byref(self.context), 0) == 0

    def call(self, name, *arguments):
        assert self.library.cuCtxPushCurrent_v2(self.context) == 0
        assert getattr(self.library, name)(*map(ctypes.c_void_p, arguments)) == 0
        assert self.library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p())) == 0

    def delay(self, stream):
        """Holds back what comes next on the stream, which is a handle."""
        sleep = ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p).value
        self.call("cuLaunchHostFunc", stream, sleep, 200_000)

    def copy(self, target, source, stream):
        """Queues a copy between two OrtValues on the GPU."""
        self.call("cuMemcpyDtoDAsync_v2", target.data_ptr(), source.data_ptr(), source.tensor_size_in_bytes(), stream)

    @contextlib.contextmanager
    def counting(self, *events):
        """Gives a dict that afterwards says how often the emulator has seen each."""
        self.library.emulator_count.restype = ctypes.c_long
        counts = {event: self.library.emulator_count(event.encode()) for event in events}
        yield counts
        for event in events:
            counts[event] = self.library.emulator_count(event.encode()) - counts[event]
