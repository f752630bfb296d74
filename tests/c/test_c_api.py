"""libonnxruntime.so, through our own header, and beside the library in ONNX Runtime's wheel."""

import ctypes
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tenspeed
from support import ROOT, call
from tenspeed.capi import onnxruntime_pybind11_state as errors

SLOTS = re.findall(
    r"^TENSPEED_(SLOT|REFUSED|EMPTY)\((?:[^,\n]+, )?(\w+)", (ROOT / "include/tenspeed/c_api_slots.h").read_text(), re.M
)
INVALID_ARGUMENT, NOT_IMPLEMENTED, EP_FAIL = 2, 9, 11
Pointer = ctypes.c_void_p


class Api:
    def __init__(self, library):
        get_base = ctypes.CDLL(library).OrtGetApiBase
        get_base.restype = ctypes.POINTER(Pointer)
        self.get_table = ctypes.CFUNCTYPE(ctypes.POINTER(Pointer), ctypes.c_uint32)(get_base()[0])
        self.release = ctypes.CFUNCTYPE(ctypes.c_char_p)(get_base()[1])().decode()
        self.slots = {name: self.get_table(1)[index] for index, (_, name) in enumerate(SLOTS)}

    def call(self, name, *arguments, result=Pointer):
        return ctypes.CFUNCTYPE(result, *[Pointer] * len(arguments))(self.slots[name])(*arguments)

    def failure(self, name, *arguments):
        status = self.call(name, *arguments)
        code = self.call("GetErrorCode", status, result=ctypes.c_int)
        message = self.call("GetErrorMessage", status, result=ctypes.c_char_p).decode()
        self.call("ReleaseStatus", status, result=None)
        return code, message


@pytest.fixture(scope="module")
def api(library):
    return Api(library)


def test_a_c_program_is_told_what_onnx_runtime_tells_it(library, folder):
    source = Path(__file__).with_name("tour.c")
    call("cc", "-std=c11", "-Wall", "-Werror", "-I", ROOT / "include", source, "-o", folder / "tour", "-ldl")
    [theirs] = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    lines = call("./tour", library, cwd=folder).splitlines()
    assert lines == call("./tour", theirs, cwd=folder).splitlines()
    assert {"product ( 1 4 9 4 10 18 )", "scaled ( -19 -39 -59 -79 -99 -119 )", "the logger was called"} <= set(lines)


def test_every_version_up_to_the_peers_is_served(api):
    assert api.release == tenspeed.get_version_string()
    newest = int(onnxruntime.__version__.split(".")[1])
    assert [version for version in range(newest + 3) if api.get_table(version)] == list(range(1, newest + 1))


def test_no_slot_is_null_and_a_refusal_names_its_slot(api):
    assert all(api.slots.values())
    for kind, name in SLOTS:
        if kind == "REFUSED":
            assert api.failure(name) == (NOT_IMPLEMENTED, f"{name} is not implemented in Tenspeed")


def test_null_is_refused_where_an_object_is_needed_and_may_be_released(api):
    for name, count in [("CreateSession", 4), ("Run", 8), ("GetTensorMutableData", 2), ("CreateSessionOptions", 1)]:
        assert api.failure(name, *[None] * count) == (INVALID_ARGUMENT, "expected a pointer, got null")
    for name in api.slots:
        if name.startswith("Release") and name not in ("ReleaseAvailableProviders", "ReleaseSharedAllocator"):
            api.call(name, None, result=None)


def test_a_missing_provider_fails_so_that_programs_fall_back(api):
    options = Pointer()
    assert api.call("CreateSessionOptions", ctypes.byref(options)) is None
    code, message = api.failure("SessionOptionsAppendExecutionProvider", options, b"QNN", None, None, 0)
    assert (code, message.split(";")[0]) == (EP_FAIL, "there is no QNNExecutionProvider")
    assert api.call("SessionOptionsAppendExecutionProvider", options, b"CPU", None, None, 0) is None
    api.call("ReleaseSessionOptions", options, result=None)


def test_only_the_api_is_exported(library):
    symbols = {line.split()[-1] for line in call("nm", "--dynamic", "--defined-only", library).splitlines()}
    appends = {f"OrtSessionOptionsAppendExecutionProvider_{name}" for name in ("CPU", "CUDA", "Tensorrt")}
    assert {symbol for symbol in symbols if not symbol.startswith("VERS_")} == {"OrtGetApiBase", *appends}


def test_python_loads_a_library_of_operators(folder):
    options = tenspeed.SessionOptions()
    with pytest.raises(errors.Fail, match=r"absent\.so: cannot be loaded"):
        options.register_custom_ops_library(folder / "absent.so")
    options.register_custom_ops_library(folder / "custom_operators.so")
    session = tenspeed.InferenceSession(folder / "custom.onnx", options)
    with pytest.raises(errors.InvalidArgument, match="Scale needs an element"):
        session.run(None, {"x": np.zeros((0, 3), np.float32)})
    assert session.run(None, {"x": [[1, 2, 3]]})[0].tolist() == [[-19, -39, -59]]
    with pytest.raises(errors.NotImplemented, match=r"test\.Scale"):
        tenspeed.InferenceSession(folder / "custom.onnx")
