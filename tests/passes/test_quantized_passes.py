"""Both forms of a quantised model must come to the same integer kernels."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from rewriting import op, operators_left, optimised, random_feed, tensor, to_model, weights

from support import assert_same, parse, run_at_every_level, run_in_ort, session


def rounded(x, scale=0.125, zero=100):
    grid = np.float32(scale), np.uint8(zero)
    return op.DequantizeLinear(op.QuantizeLinear(x, *grid), *grid)


def whole_numbers(*shape, dtype=np.int8):
    return (weights(*shape) * 2).astype(np.int32).astype(dtype)


def dequantized(*shape, **attributes):
    return op.DequantizeLinear(whole_numbers(*shape), np.float32(0.25), np.int8(0), **attributes)


def kernels_of(model):
    return [node["kernel"] for node in session(model).report()["nodes"]]


def test_convolution_takes_its_residual_and_its_activation():
    x = rounded(tensor(1, 4, "h", 5))
    y = rounded(rounded(op.Conv(x, dequantized(4, 4, 1, 1)), 0.25) + x, 0.5)
    y = rounded(y * rounded(op.Sigmoid(y), 1 / 256, 0))
    assert optimised(y) == ["QuantizeLinear", "IntegerConv", "DequantizeLinear"]


def test_bytes_stay_bytes_through_views_pools_and_concat():
    x = rounded(tensor(1, 4, 6, 6))
    pooled = rounded(op.MaxPool(x, kernel_shape=[1, 1], strides=[2, 2]))
    y = rounded(op.Concat(x, rounded(op.Resize(pooled, None, np.float32([1, 1, 2, 2]))), axis=1))
    left = optimised(rounded(op.Flatten(y)))
    assert left == ["QuantizeLinear", "MaxPool", "Resize", "Concat", "Flatten", "DequantizeLinear"]


@pytest.mark.parametrize(("zero", "stays"), [(0, False), (1, True)])
def test_relu_goes_only_if_the_range_implies_it(zero, stays):
    assert ("Elementwise" in optimised(rounded(op.Relu(tensor("n", 3)), zero=zero))) == stays


def test_scales_along_the_depth_leave_the_product_in_floats():
    w = op.DequantizeLinear(whole_numbers(3, 3), np.float32([1, 2, 4]), np.int8([0, 0, 0]), axis=0)
    assert optimised(rounded(tensor("n", 3)) @ w) == ["QuantizeLinear", "DequantizeLinear", "MatMul"]


def test_sums_that_could_overflow_stay_floats():
    w = op.DequantizeLinear(np.full((70_000, 1), 127, np.int8), np.float32(1), np.int8(0))
    model = to_model(rounded(tensor(1, 70_000), 1, 0) @ w)
    assert "IntegerMatMul" not in operators_left(model)
    (name,) = random_feed(model, 0)
    assert session(model).run(None, {name: np.full((1, 70_000), 255, np.float32)})[0] > 2**31


@pytest.mark.parametrize("element", ["INT2", "INT4", "UINT4", "INT8", "UINT8"])
@pytest.mark.parametrize(
    ("listed", "attributes"), [((), ""), ((140,), "<axis=1>"), ((5, 140), "<axis=0, block_size=32>")]
)
def test_weights_alone_stay_small(element, listed, attributes):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, element))
    text = f"(float[n, 130] x) => (float[n, 140] y) {{ w = DequantizeLinear{attributes}(q, s, z) y = MatMul(x, w) }}"
    q, z = whole_numbers(130, 140, dtype=dtype), whole_numbers(1, *listed, dtype=dtype)[0]
    model = parse(text, 25, q=q, s=weights(1, *listed)[0], z=z)
    run_at_every_level(model, x=weights(5, 130))
    assert kernels_of(model) == ["nbits_gemm"]


def test_large_half_weights_stay_half():
    model = parse("(float16[n, 128] x) => (float16[n, 128] y) { y = MatMul(x, w) }", w=np.float16(weights(128, 128)))
    run_at_every_level(model, x=np.float16(weights(2, 128)))
    assert "half_gemm" in kernels_of(model)


def test_quantised_attention_reaches_both_kernels():
    text = """(uint8[b, s, 8] x, int32[b, s] mask) => (float[b, s, 8] y) {
        y = com.microsoft.QAttention<num_heads=2>(x, w, bias, scale, scale, mask, zero) }"""
    model = parse(text, w=whole_numbers(8, 24), bias=weights(24), scale=np.float32(0.1), zero=np.uint8(3))
    feed = {"x": np.abs(whole_numbers(1, 3, 8)).astype(np.uint8), "mask": np.int32([[1, 1, 0]])}
    assert_same(run_at_every_level(model, feed), run_in_ort(model, feed))
    assert {"integer_gemm", "attention"} <= set(kernels_of(model))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.feeds = (random_feed(model, seed) for seed in range(4))

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", [quantization.QuantFormat.QDQ, quantization.QuantFormat.QOperator])
@pytest.mark.parametrize("activations", [quantization.QuantType.QUInt8, quantization.QuantType.QInt8])
def test_every_form_of_onnx_runtimes_quantiser_gets_the_same_kernels(form, activations, tmp_path):
    x = op.Relu(op.Conv(tensor(1, 3, 8, 8), weights(8, 3, 3, 3) / 5, weights(8), pads=[1] * 4))
    y = op.Conv(x, weights(8, 1, 3, 3) / 3, group=8, pads=[1] * 4) + x
    y = op.GlobalAveragePool(op.MaxPool(y * op.Sigmoid(y), kernel_shape=[2, 2]))
    model = to_model(op.Gemm(op.Flatten(y), weights(5, 8), weights(5), transB=1))
    onnx.save(model, tmp_path / "float.onnx")
    path = str(tmp_path / "bytes.onnx")
    quantization.quantize_static(
        tmp_path / "float.onnx", path, Samples(model), form, per_channel=True, activation_type=activations
    )
    kernels = kernels_of(path)
    assert [name for name in kernels if name.startswith("integer")] == [
        "integer_conv",
        "integer_depthwise",
        "integer_gemm",
    ]
    assert "lookup" not in kernels
    feed = random_feed(model, 0)
    exact = run_in_ort(model, feed)
    assert np.linalg.norm(session(path).run(None, feed)[0] - exact) < 0.05 * np.linalg.norm(exact)
