import numpy as np
import onnx
import pytest
from onnxruntime import quantization as peer
from quantizing import constants, encoder, error_of, images, named, network, normal, operators, product, texts

from support import parse, run_in_ort
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument
from tenspeed.quantization import DynamicQuantConfig, QuantType, quantize, quantize_dynamic


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("reduce_range", [False, True])
@pytest.mark.parametrize("kind", ["QInt8", "QUInt8"])
def test_weights_are_those_of_onnx_runtimes_quantiser(out, tmp_path, per_channel, reduce_range, kind):
    model, theirs = product(normal(24, 10) + 0.5), tmp_path / "theirs.onnx"
    quantize_dynamic(model, out, None, per_channel, reduce_range, QuantType[kind])
    peer.quantize_dynamic(model, theirs, None, per_channel, reduce_range, peer.QuantType[kind])
    assert operators(out) == operators(theirs)
    for name, expected in constants(theirs).items():
        np.testing.assert_allclose(constants(out)[name], expected, rtol=1e-6, err_msg=name, strict=True)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("weight_type", [QuantType.QInt8, QuantType.QUInt8])
@pytest.mark.parametrize(
    ("model", "feeds", "expected"),
    [
        (encoder(), texts(3), {"MatMulInteger": 4, "MatMul": 2, "DequantizeLinear": 1}),
        (network(), images(3), {"ConvInteger": 3, "MatMulInteger": 1, "Conv": 0}),
    ],
    ids=["encoder", "network"],
)
def test_every_product_with_weights_becomes_integer(out, model, feeds, expected, weight_type, per_channel):
    quantize_dynamic(model, out, per_channel=per_channel, weight_type=weight_type)
    assert {op: operators(out)[op] for op in expected} == expected
    assert 0 < error_of(out, model, feeds) < 0.03


def test_per_channel_saves_small_columns(out):
    weights, x = normal(16, 2) * np.float32([1, 1e-4]), normal(8, 16)
    quantize_dynamic(product(weights), out)
    assert not run_in_ort(out, x=x)[:, 1].any()
    quantize_dynamic(product(weights), out, per_channel=True, reduce_range=True)
    np.testing.assert_allclose(run_in_ort(out, x=x)[:, 1], (x @ weights)[:, 1], atol=2e-5)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"nodes_to_quantize": ["up", "rows"]}, {"up"}),
        ({"nodes_to_exclude": ["up", "y"]}, {"query", "down"}),
        ({"op_types_to_quantize": ["Gather"]}, set()),
        ({"extra_options": {"MatMulConstBOnly": False}}, {"query", "scores", "mixed", "up", "down", "y"}),
    ],
)
def test_filters(out, arguments, expected):
    quantize(encoder(), out, DynamicQuantConfig(**arguments))
    left = {node.name for node in onnx.load(out).graph.node if node.op_type == "MatMul"}
    assert {"query", "scores", "mixed", "up", "down", "y"} - left == expected


@pytest.mark.parametrize("per_channel", [False, True])
def test_lstm(out, per_channel):
    text = """(float[5,2,6] x) => (float[5,2,2,4] y) { y = LSTM<hidden_size=4, direction="bidirectional">(x, w, r) }"""
    model = parse(text, 17, w=normal(2, 16, 6) / 2, r=normal(2, 16, 4) / 2)
    quantize_dynamic(model, out, per_channel=per_channel, reduce_range=True)
    assert operators(out) == {"DynamicQuantizeLSTM": 1}
    assert error_of(out, model, [{"x": normal(5, 2, 6)}]) < 0.04


def test_fused_embedding_and_attention(out):
    text = """(int32[1,4] ids) => (float[1,4,16] y) {
        x, lengths = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gain, shift)
        y = com.microsoft.Attention<num_heads=2>(x, w, b) }"""
    tables = {"words": normal(9, 16), "places": normal(4, 16), "gain": normal(16), "shift": normal(16, seed=1)}
    model = parse(text, 17, w=normal(16, 48) / 8, b=normal(48), **tables)
    quantize_dynamic(model, out, reduce_range=True)
    assert operators(out) == {"QEmbedLayerNormalization": 1, "DynamicQuantizeLinear": 1, "QAttention": 1}
    assert error_of(out, model, [{"ids": np.int32([[3, 0, 8, 5]])}]) < 0.04


def test_subgraphs_on_request_share_one_copy_of_a_weight(out):
    text = """(bool flag, float[2,8] x) => (float[2,8] y) { y = If(flag) <
        then_branch = once () => (float[2,8] a) { a = MatMul(x, w) },
        else_branch = twice () => (float[2,8] c) { b = MatMul(x, w)  c = MatMul(b, w) }> }"""
    model = parse(text, 17, w=normal(8, 8))
    with pytest.warns(UserWarning, match="no node was converted"):
        quantize_dynamic(model, out)
    quantize_dynamic(model, out, extra_options={"EnableSubgraph": True})
    assert [array.dtype for array in constants(out).values() if array.size > 1] == [np.int8]
    assert error_of(out, model, [{"flag": np.array(flag), "x": normal(2, 8)} for flag in (True, False)]) < 0.03


def test_weights_that_an_old_exporter_lists_as_inputs(out):
    model = parse("(float[2,8] x, float[8,8] w) => (float[2,8] y) { y = MatMul(x, w) }", 9, w=normal(8, 8))
    quantize_dynamic(model, out)
    assert [port.name for port in onnx.load(out).graph.input] == ["x"]
    assert error_of(out, model, [{"x": normal(2, 8)}]) < 0.02


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_weights_must_be_finite(out, bad):
    weights = normal(80, 4)
    weights[7, 1] = bad
    with pytest.raises(InvalidArgument, match=r"node 'y' \(MatMul\): the weights 'w' must be finite"):
        quantize_dynamic(named(product(weights)), out)
