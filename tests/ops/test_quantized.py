import numpy as np
import pytest
from one_node import assert_matches_ort, model_and_feed, normal, run
from onnx.reference import ReferenceEvaluator

from support import assert_same
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument


def integers(dtype, *shape):
    return np.random.default_rng(shape).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def test_matmul_integer_is_exact_at_the_extremes():
    y = run("MatMulInteger", np.full((2, 4099), 255, np.uint8), np.full((4099, 3), 127, np.int8))
    assert_same(y, np.full((2, 3), 255 * 127 * 4099, np.int32))


def test_matmul_integer_has_zero_points_for_rows_and_columns():
    a, b, a_zero, b_zero = (
        integers(np.uint8, 4, 4),
        integers(np.int8, 4, 4),
        integers(np.uint8, 4),
        integers(np.int8, 4),
    )
    expected = (a.astype(np.int32) - a_zero[:, None]) @ (b.astype(np.int32) - b_zero)
    assert_same(run("MatMulInteger", a, b, a_zero, b_zero), expected)


def test_conv_integer_pads_with_the_zero_point():
    inputs = [integers(np.uint8, 2, 4, 5, 5), integers(np.uint8, 6, 2, 3, 3), np.uint8(100), np.uint8(7)]
    assert_matches_ort("ConvInteger", *inputs, group=2, pads=[1, 2, 0, 1], strides=[1, 2])


def test_qlinear_conv_has_a_scale_for_each_filter():
    x = [integers(np.uint8, 1, 3, 5, 5), np.float32(0.02), np.uint8(120)]
    w = [integers(np.uint8, 2, 3, 3, 3), np.float32([0.01, 0.03]), np.uint8([128, 128])]
    assert_matches_ort("QLinearConv", *x, *w, np.float32(0.2), np.uint8(100), np.int32([500, -900]), pads=[1] * 4)


def test_quantize_rounds_to_even_before_adding_the_zero_point():
    x = np.float32([0.5, 1.5, 2.5, 1e30, -np.inf])
    assert run("QuantizeLinear", x, np.float32(1), np.int8(1), opset=10).tolist() == [1, 3, 3, 127, -128]


def test_the_last_block_may_be_short():
    parameters = [np.abs(normal(2, 3, 4)) / 50, integers(np.int8, 2, 3, 4)]
    assert_matches_ort("QuantizeLinear", normal(2, 7, 4), *parameters, block_size=3)
    assert_matches_ort("DequantizeLinear", integers(np.int8, 2, 7, 4), *parameters, block_size=3)


@pytest.mark.parametrize("x", [normal(9, 11), np.zeros(3, np.float32), normal(0)])
def test_dynamic_quantize(x):
    assert_matches_ort("DynamicQuantizeLinear", x, outputs=3)


# The elements and the bytes of a block.
PACKED_FORMATS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20), "q5_0": (32, 22), "q5_1": (32, 24)},
    **{"q8_0": (32, 34), "q8_1": (32, 36), "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144)},
    **{"q5_k": (256, 176), "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136)},
    **{"tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36)},
    **{"iq1_s": (256, 50), "iq1_m": (256, 56), "iq2_xxs": (256, 66), "iq2_xs": (256, 74), "iq2_s": (256, 82)},
    **{"iq3_xxs": (256, 98), "iq3_s": (256, 110)},
}


@pytest.mark.parametrize("name", PACKED_FORMATS)
def test_packed_formats_decode_any_bytes(name):
    elements, size = PACKED_FORMATS[name]
    x, options = integers(np.uint8, 200 * size), {"opset": 29, "format": f"gguf:{name}", "shape": [100, 2 * elements]}
    model, feed = model_and_feed("DequantizePacked", [x], **options)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_array_equal(run("DequantizePacked", x, **options), expected)


BYTES = integers(np.uint8, 2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [normal(2, 3), normal(2)], {}, r"scale must have the shape \[3\]"),
        ("QuantizeLinear", [normal(2, 3), normal(2, 1)], {"block_size": 2}, r"shape \[2,2\]"),
        ("DequantizeLinear", [BYTES, normal(3), np.uint8([1])], {}, "zero point must have the shape"),
        ("DequantizeLinear", [BYTES, normal(), np.int8(1)], {}, "zero point must be uint8"),
        ("DequantizePacked", [BYTES[0]], {"opset": 29, "format": "gguf:q4_0", "shape": [32]}, r"shape \[18\]"),
        ("MatMulInteger", [BYTES, BYTES.T, np.uint8([1, 2, 3])], {}, r"must broadcast to \[2\]"),
    ],
)
def test_bad_quantization_is_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **attributes)
