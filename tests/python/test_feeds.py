"""What `run` accepts and returns."""

import gc
import sys
import tracemalloc
from collections import UserDict

import ml_dtypes
import numpy as np
import onnx
import pytest

from support import parse, session

NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
SMALL_TYPES = "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float4_e2m1fn int4 uint4 int2 uint2"


def identity(declared):
    return session(parse(f"({declared} x) => ({declared} y) {{ y = Identity(x) }}", opset=25))


def onnx_type(dtype):
    return onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).lower()


@pytest.mark.parametrize("dtype", NUMPY_TYPES.split() + [getattr(ml_dtypes, name) for name in SMALL_TYPES.split()])
def test_every_type_comes_back_as_it_went_in(dtype):
    x = np.array([[0, 1, 1], [1, 0, 1]]).astype(dtype)
    opened = identity(f"{onnx_type(dtype)}[2,3]")
    for feed in (x, [[0, 1, 1], [1, 0, 1]]):
        (y,) = opened.run(None, {"x": feed})
        assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())


@pytest.mark.parametrize(("name", "numbers"), [("int4", [-8, -1, 0, 7]), ("int2", [-2, -1, 0, 1])])
def test_narrow_integers_keep_their_sign(name, numbers):
    model = parse(f"({name}[4] x) => (int32[4] y, {name}[4] z) {{ y = Cast<to=6>(x)  z = Identity(x) }}", opset=25)
    x = np.array(numbers, getattr(ml_dtypes, name))
    before = x.tobytes()
    y, z = session(model).run(None, {"x": x})
    assert y.tolist() == numbers
    assert z.tobytes() == x.tobytes() == before


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


LAYOUTS = {
    "transposed": np.transpose,
    "stepped": lambda a: a[:, ::2],
    "reversed": lambda a: a[::-1, ::-1],
    "broadcast": lambda a: np.broadcast_to(a[0], (5, 4)),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "misaligned": misaligned,
    "empty": lambda a: a[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_accepted(layout):
    x = LAYOUTS[layout](np.arange(12, dtype=np.float32).reshape(3, 4))
    (y,) = session(parse("(float[m,n] x) => (float[m,n] y) { y = Neg(x) }")).run(None, {"x": x})
    np.testing.assert_array_equal(y, -x, strict=True)


def test_both_spellings_of_a_64_bit_integer_are_accepted():
    assert identity("int64[1]").run(None, {"x": np.array([-5], np.longlong)})[0].tolist() == [-5]


@pytest.mark.parametrize("x", [np.array(2, np.float32), np.float32(2), 2.0, 2])
def test_scalars(x):
    (y,) = identity("float").run(None, {"x": x})
    assert isinstance(y, np.ndarray)
    assert (y.dtype, y.shape, y) == (np.float32, (), 2)


def test_lists_keep_64_bit_integers_exact():
    for declared, numbers in [("int64", [2**63 - 1, -(2**63)]), ("uint64", [2**64 - 1, 1])]:
        assert identity(f"{declared}[2]").run(None, {"x": numbers})[0].tolist() == numbers


@pytest.mark.parametrize(
    "make",
    [list, np.array, lambda w: np.array(w, object), lambda w: np.char.encode(w, "utf-8"), lambda w: np.array(w, ">U9")],
)
def test_strings(make):
    words = ["", "naïve", "日本語", "a\0b"]
    (y,) = identity("string[4]").run(None, {"x": make(words)})
    assert y.dtype == object
    assert y.tolist() == words


def test_strings_that_are_not_utf8_survive():
    opened = identity("string[1]")
    (once,) = opened.run(None, {"x": [b"a\xff"]})
    (twice,) = opened.run(None, {"x": once})
    assert twice[0].encode("utf-8", "surrogateescape") == b"a\xff"


def test_sequences():
    opened = identity("seq(float[n])")
    (y,) = opened.run(None, {"x": [np.ones(2, np.float32), [1, 2, 3]]})
    assert [(item.dtype, item.tolist()) for item in y] == [(np.float32, [1, 1]), (np.float32, [1, 2, 3])]
    assert opened.run(None, {"x": []}) == [[]]


def test_optionals():
    opened = identity("optional(float[1])")
    assert opened.run(None, {"x": None}) == opened.run(None, {}) == [None]
    assert opened.run(None, {"x": [3]})[0].tolist() == [3]


@pytest.mark.parametrize(("key_type", "entries"), [("string", {"a": 0.5, "b": 2}), ("int64", {-1: 0.5}), ("int64", {})])
def test_maps(key_type, entries):
    model = parse(f"(map({key_type}, float) x) => (map({key_type}, float) x) {{}}")
    assert session(model).run(None, {"x": entries}) == [entries]


def test_any_mapping_is_a_feed():
    assert identity("float[1]").run(None, UserDict(x=[1]))[0].tolist() == [1]


def test_numpy_allocates_nothing_for_contiguous_inputs_or_for_outputs():
    opened = identity("float[n]")
    x = np.ones(1 << 20, np.float32)

    def peak_bytes(feed):
        tracemalloc.start()
        try:
            opened.run(None, {"x": feed})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(x) < 10_000
    assert peak_bytes(x[::-1]) >= x.nbytes


def test_outputs_are_writable_and_share_memory_with_nothing():
    model = parse("(float[2] x) => (float[2] y, float[2] w) { y = Identity(x) }", w=np.float32([5, 6]))
    opened = session(model)
    x = np.float32([1, 2])
    for output in opened.run(None, {"x": x}):
        output[:] = 0
    y, w = opened.run(None, {"x": x})
    del opened
    gc.collect()
    assert (x.tolist(), y.tolist(), w.tolist()) == ([1, 2], [1, 2], [5, 6])


def test_no_reference_is_kept():
    opened = identity("float[2]")
    x = np.float32([1, 2])
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    for _ in range(10):
        opened.run(["y"], {"x": x})
        with pytest.raises(Exception, match="nothing"):
            opened.run(["nothing"], {"x": x})
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == before
