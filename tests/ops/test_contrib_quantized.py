"""The 8-bit operators that ONNX Runtime's quantiser leaves in models."""

import numpy as np
import pytest
from one_node import assert_matches_ort, model_and_feed, normal, run

from support import assert_same, run_at_every_level, run_in_ort
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

both_types = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def integers(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def weights(dtype, *shape):
    """Of seven bits, as ONNX Runtime's sums saturate with more on some processors."""
    return integers(dtype, *shape) // 2


def parameters(dtype, scale, offset):
    return [np.float32(scale), dtype(offset + (128 if dtype == np.uint8 else 0))]


@both_types
@pytest.mark.parametrize("op", ["Add", "Mul"])
def test_arithmetic_broadcasts(op, dtype):
    a = [integers(dtype, 3, 1, 8), *parameters(dtype, 0.0213, 3)]
    b = [integers(dtype, 5, 8), *parameters(dtype, 0.0171, -5)]
    assert_matches_ort(f"com.microsoft.QLinear{op}", *a, *b, *parameters(dtype, 0.0437, -9))


@both_types
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("GlobalAveragePool", {}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 1, 0, 1]}),
        ("AveragePool", {"kernel_shape": [2, 2], "pads": [1, 1, 1, 1], "count_include_pad": 1, "channels_last": 1}),
    ],
)
def test_operators_of_one_input(op, attributes, dtype):
    inputs = [integers(dtype, 2, 3, 5, 4), *parameters(dtype, 0.0213, 3), *parameters(dtype, 0.00871, -20)]
    assert_matches_ort(f"com.microsoft.QLinear{op}", *inputs, **attributes)


@both_types
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_keeps_the_meaning_of_its_opset(opset, dtype):
    inputs = [integers(dtype, 2, 3, 4), *parameters(dtype, 0.0213, 3), *parameters(dtype, 1 / 256, -128)]
    model, feed = model_and_feed("com.microsoft.QLinearSoftmax", inputs, axis=1)
    model.graph.node[0].attribute.add(name="opset", i=opset, type="INT")
    np.testing.assert_array_equal(run_at_every_level(model, feed), run_in_ort(model, feed), strict=True)


@both_types
def test_concat_and_where_requantize(dtype):
    a = [integers(dtype, 3, 4), *parameters(dtype, 0.0213, 3)]
    b = [integers(dtype, 1, 4), *parameters(dtype, 0.0171, -5)]
    result = parameters(dtype, 0.0193, 7)
    assert_matches_ort("com.microsoft.QLinearConcat", *result, *a, *b, *a, axis=0)
    assert_matches_ort("com.microsoft.QLinearWhere", normal(3, 4) > 0, *a, *b, *result)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_quantize_and_dequantize(dtype):
    for scale, zero in [(np.float32(0.02), dtype(9)), (np.float32([0.01, 0.02, 0.5]), dtype([1, 50, 3]))]:
        assert_matches_ort("com.microsoft.QuantizeLinear", normal(3, 4), scale, zero, axis=0)
        assert_matches_ort("com.microsoft.DequantizeLinear", integers(dtype, 3, 4), scale, zero, axis=0)


def weight_parameters(dtype, *shape):
    return [np.abs(normal(*shape)) / 300 + np.float32(0.001), np.full(shape, 60 if dtype == np.uint8 else 0, dtype)]


@both_types
@pytest.mark.parametrize("columns", [(), (6,)])
def test_matrix_products(dtype, columns):
    a, b = integers(np.uint8, 2, 3, 8), weights(dtype, 8, 6)
    (a_scale, a_zero), (scale, zero) = parameters(np.uint8, 0.0213, 3), weight_parameters(dtype, *columns)
    assert_matches_ort("com.microsoft.DynamicQuantizeMatMul", normal(2, 3, 8), b, scale, zero, normal(6))
    assert_matches_ort("com.microsoft.DynamicQuantizeMatMul", normal(8), b, scale)
    assert_matches_ort("com.microsoft.MatMulIntegerToFloat", a, b, a_scale, scale, a_zero, zero, normal(6))
    assert_matches_ort("com.microsoft.MatMulIntegerToFloat", a, b, scale, a_scale)
    assert_matches_ort("com.microsoft.QGemm", a[0].T.copy(), a_scale, a_zero, b, scale, zero, transA=1)
    inputs = [a[0], a_scale, a_zero, b.T.copy(), scale, zero, np.int32(normal(6) * 999), *parameters(np.uint8, 0.01, 2)]
    assert_matches_ort("com.microsoft.QGemm", *inputs, transB=1, alpha=0.7)


@both_types
@pytest.mark.parametrize("columns", [(), (24,)])
def test_attention(dtype, columns):
    (x_scale, x_zero), (scale, zero) = parameters(np.uint8, 0.0213, 3), weight_parameters(dtype, *columns)
    inputs = [integers(np.uint8, 2, 3, 8), weights(dtype, 8, 24), normal(24), x_scale, scale]
    assert_matches_ort("com.microsoft.QAttention", *inputs, np.int32([2, 3]), x_zero, zero, num_heads=2)
    inputs += [None, x_zero, zero, normal(2, 2, 2, 5, 4)]
    assert_matches_ort("com.microsoft.QAttention", *inputs, num_heads=2, unidirectional=1, outputs=2)


@both_types
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("complete", [False, True])
def test_lstm(dtype, direction, complete):
    count = 2 if direction == "bidirectional" else 1
    optional = [normal(count, 32), np.int32([5, 3]), *normal(2, count, 2, 4), normal(count, 12)]
    scale_and_zero = weight_parameters(dtype, *((count, 16) if complete else (count,)))
    inputs = [normal(5, 2, 3), weights(dtype, count, 3, 16), weights(dtype, count, 4, 16)]
    inputs += (optional if complete else [None] * 5) + scale_and_zero * 2
    assert_matches_ort("com.microsoft.DynamicQuantizeLSTM", *inputs, hidden_size=4, direction=direction, outputs=3)


def test_parameters_that_do_not_fit_are_refused():
    x = integers(np.uint8, 2, 2)
    with pytest.raises(InvalidArgument, match="must have one element"):
        run("com.microsoft.QLinearSigmoid", x, normal(2), None, np.float32(1))
    with pytest.raises(InvalidArgument, match="must broadcast to"):
        run("com.microsoft.DynamicQuantizeMatMul", normal(2, 2), x, normal(3))


@both_types
@pytest.mark.parametrize("channels_last", [0, 1])
def test_convolution(dtype, channels_last):
    x = [integers(dtype, 2, 4, 4, 4), *parameters(dtype, 0.0213, 3)]
    w = [weights(np.int8, 6, 2, 3, 2), *weight_parameters(np.int8, 6)]
    inputs = [*x, *w, *parameters(dtype, 0.0437, -9), np.int32(normal(6) * 999)]
    assert_matches_ort("com.microsoft.QLinearConv", *inputs, group=2, strides=[1, 2], channels_last=channels_last)


@pytest.mark.parametrize("with_segments", [False, True])
def test_embedding(with_segments):
    ids, mask = np.int32([[4, 0, 2], [1, 1, 3]]), np.int32([[1, 1, 0], [1, 1, 1]])
    tables = [integers(np.uint8, *shape) for shape in [(5, 8), (4, 8), (2, 8), (8,), (8,)]]
    inputs = [ids, mask, *tables, mask, *np.float32([0.01, 0.02, 0.03, 0.04, 0.05]), *np.uint8([9, 99, 120, 7, 200])]
    for position in [] if with_segments else [1, 4, 10, 15]:
        inputs[position] = None
    assert_matches_ort("com.microsoft.QEmbedLayerNormalization", *inputs, outputs=2)


@both_types
def test_reductions_and_exact_products(dtype):
    x, (scale, zero) = integers(dtype, 3, 7), parameters(dtype, 0.5, 3)
    centred = np.int32(x) - zero
    mean = run("com.microsoft.QLinearReduceMean", x, scale, zero, 2 * scale, zero, axes=[1], keepdims=0)
    np.testing.assert_array_equal(mean, np.rint(centred.mean(axis=1) / 2) + zero)
    np.testing.assert_array_equal(run("com.microsoft.ReduceSumInteger", x, axes=[0], keepdims=0), x.sum(axis=0))
    np.testing.assert_array_equal(run("com.microsoft.MulInteger", x, zero, x[0]), centred * x[0], strict=True)
    assert_matches_ort("com.microsoft.MatMulInteger16", np.int16(x) * 40, np.int16(x.T) * -30)


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes_weights(kind):
    sizes = {"K": 37, "N": 5, "block_size": 16, "quant_type": kind}
    assert_matches_ort("com.microsoft.MatMulBnb4", normal(2, 3, 37), integers(np.uint8, 93), normal(12), **sizes)
    matrix = run("com.microsoft.MatMulBnb4", np.eye(37, dtype=np.float32), integers(np.uint8, 93), normal(12), **sizes)
    y = run("com.microsoft.MatMulBnb4", normal(3, 5), integers(np.uint8, 93), normal(12), transB=0, **sizes)
    assert_same(y, normal(3, 5) @ matrix.T)
