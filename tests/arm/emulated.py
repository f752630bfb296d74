"""Sessions of an Arm64 build, in an emulated process. `serve_sessions.cpp` is the other end."""

import math
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx

from bench.models import DEFAULT_FOLDER
from support import ROOT, Level

BUILD = ROOT / "build/arm64"
MODELS = Path(os.environ.get("TENSPEED_MODELS", DEFAULT_FOLDER))
LOAD, RUN = 1, 2
NONE, TENSOR, SEQUENCE = range(3)
# The engine extends the sign of these to a byte, and NumPy's types do not.
SIGNED_BITS = {onnx.TensorProto.INT4: 4, onnx.TensorProto.INT2: 2}


def emulator(cpu):
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", cpu]


class EngineError(Exception):
    pass


def _numbers(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _text(text):
    data = text if isinstance(text, bytes) else str(text).encode()
    return _numbers(len(data)) + data


def _onnx_type(array):
    return onnx.TensorProto.STRING if array.dtype.kind in "OU" else onnx.helper.np_dtype_to_tensor_dtype(array.dtype)


def _value(value, item_type):
    if value is None:
        return _numbers(NONE)
    if isinstance(value, list):
        return _numbers(SEQUENCE, item_type, len(value)) + b"".join(_value(item, item_type) for item in value)
    kind = _onnx_type(value)
    if kind == onnx.TensorProto.STRING:
        data = b"".join(map(_text, value.flat))
    else:
        data = (value.astype(np.int8) if kind in SIGNED_BITS else value).tobytes()
    return _numbers(TENSOR, kind, value.ndim, *value.shape) + data


class Engine:
    """Holds one session at a time."""

    def __init__(self, cpu, build=BUILD):
        command = [*emulator(cpu), build / "tests/arm/serve_sessions"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def load(self, path, level=Level.ORT_ENABLE_ALL, config=None):
        """Returns a part of the report."""
        config = {"tenspeed.cache_dir": ""} | (config or {})
        entries = b"".join(_text(key) + _text(value) for key, value in config.items())
        self._ask(_numbers(LOAD) + _text(path) + _numbers(int(level), len(config)) + entries)
        isa, precision = self._text(), self._text()
        return {"isa": isa, "precision": precision, "kernels": [self._text() for _ in range(self._number())]}

    def run(self, feed, item_types=None):
        """`item_types` has the ONNX element type of each input that is a sequence."""
        values = b"".join(_text(name) + _value(value, (item_types or {}).get(name)) for name, value in feed.items())
        self._ask(_numbers(RUN, len(feed)) + values)
        return [self._value() for _ in range(self._number())]

    def _ask(self, request):
        self.process.stdin.write(request)
        self.process.stdin.flush()
        if error := self._text():
            raise EngineError(error)

    def _number(self):
        data = self.process.stdout.read(8)
        assert data, f"the engine ended with status {self.process.wait()}"
        return struct.unpack("<q", data)[0]

    def _text(self):
        return self.process.stdout.read(self._number()).decode()

    def _value(self):
        if (form := self._number()) == NONE:
            return None
        kind = self._number()
        if form == SEQUENCE:
            return [self._value() for _ in range(self._number())]
        shape = [self._number() for _ in range(self._number())]
        if kind == onnx.TensorProto.STRING:
            return np.array([self._text() for _ in range(math.prod(shape))], object).reshape(shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind)
        data = self.process.stdout.read(math.prod(shape) * dtype.itemsize)
        return np.frombuffer(data, np.int8 if kind in SIGNED_BITS else dtype).astype(dtype).reshape(shape)
