import ml_dtypes
import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from support import assert_same, parse
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
SMALL_FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
SMALL_FLOATS += ["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn", "float16", "bfloat16"]


def test_cast_through_int_truncates(run_at_every_level):
    model = parse("(float[3] x) => (bool[3] y) { i = Cast<to=6>(x)  y = Cast<to=9>(i) }")
    assert run_at_every_level(model, x=np.float32([-0.2, 0.1, 1.5])).tolist() == [False, False, True]


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_small_floats_round_as_ml_dtypes_does(name):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}").view(dtype)
    with np.errstate(invalid="ignore"):  # signalling NaNs are among them
        values = every.astype(np.float32)
        np.testing.assert_array_equal(run("CastLike", every, np.float32(0), opset=28), values)
    finite = np.unique(values[np.isfinite(values)]).astype(np.float64)
    ties = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
    near = np.concatenate([ties, np.nextafter(ties, np.float32(np.inf)), np.nextafter(ties, np.float32(-np.inf))])
    assert run("CastLike", near, every[:1], opset=28).tobytes() == near.astype(dtype).tobytes()


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2])
def test_floats_in_range_become_sub_byte_integers(dtype):
    integers = np.arange(int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max) + 1)
    y = run("CastLike", integers.astype(np.float32), np.zeros(1, dtype), opset=25)
    assert y.dtype == dtype and y.astype(np.int64).tolist() == integers.tolist()


def test_cast_between_numbers_and_text():
    assert_matches_ort("Cast", np.float32([3.14, -1e20, np.nan, -np.inf, 7]), to=8)
    assert_matches_ort("Cast", np.array(["+INF", "nan", "-1e-3", " 12"], object), to=1)
    assert run("Cast", np.array(["9007199254740993", "100.5"], object), to=7).tolist() == [2**53 + 1, 100]
    with pytest.raises(InvalidArgument, match="got 'twelve'"):
        run("Cast", np.array(["twelve"], object), to=1)


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_integer_division_that_would_trap_is_an_error(op, dtype):
    with pytest.raises(InvalidArgument, match="division by zero"):
        run(op, dtype([1, 2]), dtype([1, 0]))
    with pytest.raises(InvalidArgument, match="overflows"):
        run(op, dtype([np.iinfo(dtype).min]), dtype([-1]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap(dtype):
    x = dtype([np.iinfo(dtype).max, np.iinfo(dtype).min, 3])
    for op, function in {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}.items():
        assert_same(run(op, x[:, None], x), function(x[:, None], x))
    assert_same(run("Abs", x), np.abs(x))


def test_integer_power_is_exact():
    assert run("Pow", np.int64([3, -1, 2]), np.int64([39, -3, -1])).tolist() == [3**39, -1, 0]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_propagates(dtype):
    x = dtype([np.nan, -1, 2])
    np.testing.assert_array_equal(run("Relu", x), [np.nan, 0, 2])
    np.testing.assert_array_equal(run("Clip", x, dtype(0), dtype(1)), [np.nan, 0, 1])
    np.testing.assert_array_equal(run("Max", x, x[::-1]), [np.nan, -1, np.nan])
    np.testing.assert_array_equal(run("Min", x, x[::-1]), [np.nan, -1, np.nan])


def test_activations_do_not_overflow():
    x = np.float32([-1000, 1000])
    assert run("Softplus", x).tolist() == run("Mish", x).tolist() == [0, 1000]
    assert_same(run("Sigmoid", x), np.float32([0, 1]))


@pytest.mark.parametrize(
    ("a", "b"),
    [((), ()), ((), (3,)), ((2, 1, 4), (3, 1)), ((0, 3), (1, 3)), ((2, 3, 1, 2, 1, 2, 1, 2), (3, 2, 1, 2, 1, 2, 1))],
)
def test_broadcasting(a, b):
    x, y = normal(*a, dtype=np.float64), normal(*b, dtype=np.float64) + 1
    assert_same(run("Sub", x, y), np.asarray(x - y))
    assert_same(run("Sum", x, x, y), np.asarray(x + x + y))
    assert_same(run("Where", x > 0, y, x), np.where(x > 0, y, x))


def test_broadcasting_before_opset_7_lines_up_at_an_axis():
    x, y = normal(2, 3, 3), normal(3)
    assert_same(run("Add", x, y, opset=6, broadcast=1, axis=1), x + y[:, None])
    assert_same(run("PRelu", x, y, opset=6), np.where(x < 0, x * y[:, None], x))


def test_clip_took_attributes_before_opset_11():
    assert_matches_ort("Clip", normal(20), opset=10, min=-0.5)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [normal(2), normal(3)], {}, r"\[2\] and \[3\] cannot be broadcast"),
        ("Add", [normal(2), np.int32([1, 2])], {}, "must be float32"),
        ("PRelu", [normal(1), normal(3)], {}, "slope"),
        ("Clip", [normal(2), normal(2)], {}, "min must have one element"),
        ("Gelu", [normal(2)], {"approximate": "fast"}, "got 'fast'"),
        ("BitShift", [np.uint8(1), np.uint8(1)], {"direction": "UP"}, "got 'UP'"),
        ("Where", [normal(2), normal(2), normal(2)], {}, "condition must be bool"),
    ],
)
def test_bad_operands_are_named(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **attributes)
