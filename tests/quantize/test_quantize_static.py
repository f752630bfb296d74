import numpy as np
import onnx
import pytest
from onnxruntime import quantization as peer
from quantizing import (
    Reader,
    constants,
    encoder,
    error_of,
    images,
    named,
    network,
    node_named,
    normal,
    operators,
    plain_error_of,
    product,
    texts,
)

from support import assert_same, parse, run_in_ort
from tenspeed.quantization import (
    CalibrationMethod,
    QuantFormat,
    QuantType,
    StaticQuantConfig,
    quant_pre_process,
    quantize,
    quantize_static,
)

S8, U8 = QuantType.QInt8, QuantType.QUInt8


@pytest.mark.parametrize("form", QuantFormat)
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(("activations", "weights"), [(S8, S8), (U8, S8), (U8, U8)])
@pytest.mark.parametrize(("model", "feeds"), [(network(), images(8)), (encoder(), texts(8))], ids=["cnn", "encoder"])
def test_both_forms_run_in_both_engines(out, model, feeds, activations, weights, per_channel, form):
    # Seven-bit weights keep ONNX Runtime's sums exact on AVX2.
    quantize_static(model, out, Reader(feeds), form, None, per_channel, True, activations, weights)
    assert all(array.dtype != np.float32 for array in constants(out).values() if array.ndim > 1)
    assert 0 < error_of(out, model, feeds) < 0.05


@pytest.mark.parametrize("per_channel", [False, True])
def test_error_is_no_larger_than_with_onnx_runtimes_quantiser(out, tmp_path, per_channel):
    theirs = tmp_path / "theirs.onnx"
    quantize_static(network(), out, Reader(images(16)), per_channel=per_channel)
    peer.quantize_static(network(), theirs, Reader(images(16)), per_channel=per_channel)
    held_out = [{"x": normal(64, 3, 12, 12, seed=2)}]
    assert plain_error_of(out, network(), held_out) <= plain_error_of(theirs, network(), held_out)


def test_operator_form_stays_in_integers_from_end_to_end(out):
    quantize(network(), out, StaticQuantConfig(images(4), quant_format=QuantFormat.QOperator))
    fused = dict.fromkeys(["Add", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid"], 1) | {"Conv": 3}
    others = dict.fromkeys(["QuantizeLinear", "MaxPool", "Flatten", "QGemm", "DequantizeLinear"], 1)
    assert operators(out) == {f"QLinear{op}": count for op, count in fused.items()} | others


@pytest.mark.parametrize(
    ("activations", "weights", "most"),
    [(QuantType.QUInt16, QuantType.QInt16, 2e-4), (QuantType.QInt16, S8, 0.02), (U8, QuantType.QInt4, 0.3)],
)
def test_other_widths(out, activations, weights, most):
    quantize_static(network(), out, images(4), per_channel=True, activation_type=activations, weight_type=weights)
    types = {tensor.name: tensor.data_type for tensor in onnx.load(out).graph.initializer}
    assert (types["x_zero_point"], types["w1_quantized"]) == (activations.tensor_type, weights.tensor_type)
    assert error_of(out, network(), images(4)) < most


def range_of_input(path):
    grid = constants(path)
    return tuple(float(grid["x_scale"]) * (end - int(grid["x_zero_point"])) for end in (-128, 127))


@pytest.mark.parametrize(
    ("extra_options", "expected"),
    [
        ({}, (-3, 9)),
        ({"CalibMovingAverage": True}, (-2, 7)),
        ({"CalibTensorRangeSymmetric": True}, (-9, 9)),
        ({"ActivationSymmetric": True}, (-9 * 128 / 127, 9)),
        ({"MinimumRealRange": 20}, (-3, 17)),
    ],
)
def test_min_max_ranges(out, extra_options, expected):
    samples = [{"x": np.float32([[-1, 9]])}, {"x": np.float32([[-3, 5]])}]
    quantize_static(product(normal(2, 2)), out, samples, extra_options=extra_options)
    assert range_of_input(out) == pytest.approx(expected, abs=0.04)


def test_percentile_and_entropy_clip_an_outlier(out):
    x = normal(4000, 8)
    x[0, 0] = 60
    model, samples = product(normal(8, 2)), [{"x": half} for half in np.split(x, 2)]
    arguments = {"calibrate_method": CalibrationMethod.Percentile, "extra_options": {"CalibPercentile": 99}}
    quantize_static(model, out, samples, **arguments)
    limit = np.percentile(np.abs(x), 99)
    assert range_of_input(out) == pytest.approx((-limit, limit), abs=0.05)
    quantize_static(model, out, samples, calibrate_method=CalibrationMethod.Entropy)
    assert 3 < range_of_input(out)[1] < 15


def is_quantized(path, name):
    return node_named(path, name).input[1].endswith("DequantizeLinear")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"nodes_to_exclude": ["stem", "y"]}, ["depthwise", "sum", "mixed"]),
        ({"nodes_to_quantize": ["mixed"]}, ["mixed"]),
        ({"op_types_to_quantize": ["Gemm"]}, ["y"]),
    ],
)
def test_filters(out, arguments, expected):
    quantize_static(network(), out, images(4), reduce_range=True, **arguments)
    assert [name for name in ("stem", "depthwise", "sum", "mixed", "y") if is_quantized(out, name)] == expected
    assert error_of(out, network(), images(4)) < 0.05


@pytest.mark.parametrize(
    ("option", "value", "op", "change"),
    [
        ("QDQKeepRemovableActivations", True, "Relu", 1),
        ("ActivationSymmetric", True, "Relu", 1),
        ("AddQDQPairToWeight", True, "QuantizeLinear", 4),
        ("DedicatedQDQPair", True, "QuantizeLinear", 3),
        ("OpTypesToExcludeOutputQuantization", ["Flatten"], "QuantizeLinear", 0),
    ],
)
def test_options_that_shape_the_graph(out, option, value, op, change):
    quantize_static(network(), out, images(4), reduce_range=True)
    usual = operators(out)[op]
    quantize_static(network(), out, images(4), reduce_range=True, extra_options={option: value})
    assert operators(out)[op] == usual + change
    assert error_of(out, network(), images(4)) < 0.05


def test_results_of_a_type_stay_float_on_request(out):
    model = parse("(float[1,3,12,12] x) => (float[1,2,12,12] y) { y = Conv(x, w) }", 17, w=normal(2, 3, 1, 1))
    for excluded, last in (([], "DequantizeLinear"), (["Conv"], "Conv")):
        quantize_static(model, out, images(2), extra_options={"OpTypesToExcludeOutputQuantization": excluded})
        assert onnx.load(out).graph.node[-1].op_type == last


def test_a_mask_is_not_rounded(out):
    text = """(float[4,8] x, float[4,8] mask) => (float[4,8] y) {
        scores = MatMul(x, w)  masked = Add(scores, mask)  y = Softmax(masked) }"""
    model = parse(text, 17, w=normal(8, 8) / 4)
    feeds = [{"x": normal(4, 8), "mask": np.triu(np.full((4, 8), np.finfo(np.float32).min), 3)}]
    quantize_static(model, out, feeds, reduce_range=True)
    assert error_of(out, model, feeds) < 0.03


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("groups", [1, 2])
def test_the_bias_makes_up_for_the_rounding_of_the_filters(out, groups, per_channel):
    """All but the first weight of each filter round to zero, and meet inputs far from zero."""
    weights = np.full((4, 16 // groups, 3, 3), 0.003, np.float32)
    weights[:, 0, 0, 0] = 1
    text = f"(float[n,16,5,5] x) => (float[n,4,3,3] y) {{ y = Conv<group={groups}>(x, w, b) }}"
    model = parse(text, 17, w=weights, b=normal(4, scale=0.1))
    means = np.linspace(1, 3, 16, dtype=np.float32).reshape(16, 1, 1)
    samples = [{"x": means + normal(1, 16, 5, 5, scale=0.05, seed=seed)} for seed in range(4)]
    quantize_static(model, out, samples, per_channel=per_channel, activation_type=QuantType.QUInt8)
    assert error_of(out, model, samples) < 0.01


def test_a_large_bias_beside_tiny_weights_does_not_overflow(out):
    text = "(float[1,3,12,12] x) => (float[1,2,12,12] y) { y = Conv(x, w, b) }"
    model = parse(text, 17, w=normal(2, 3, 1, 1) * 1e-9, b=np.float32([5, -7]))
    quantize_static(model, out, images(2), per_channel=True)
    assert error_of(out, model, images(2)) < 0.01


OLD_OPERATORS = [
    (9, "y = Softmax<axis=1>(c)"),
    (9, "y = Clip<min=-0.5, max=1.0>(c)"),
    (9, "y = Pad<pads=[0,0,1,0,0,0,0,2], value=1.5>(c)"),
    (9, "y = Slice<starts=[1], ends=[5], axes=[2]>(c)"),
    (8, 'y = Upsample<mode="linear", scales=[1.0,1.0,2.0,1.5]>(c)'),
    (10, "s = Constant<value=float[4] {1,1,0.6,0.6}>()  y = Resize(c, s)"),
    (9, "t, i = TopK<k=3>(c)  y = Dropout<ratio=0.2>(t)"),
    (11, "a, b = Split<axis=2, split=[5,7]>(c)  s = ReduceSum<axes=[1]>(b)  y = Squeeze<axes=[0]>(s)"),
    (13, "a, b = Split<axis=2>(c)  y = ReduceMean<axes=[3]>(b)"),
]


@pytest.mark.parametrize(("opset", "nodes"), OLD_OPERATORS)
def test_old_operators_keep_their_meaning_in_the_newer_opset(out, opset, nodes):
    model = named(
        parse(f"(float[1,3,12,12] x) => (float[] y) {{ c = Conv(x, w)  {nodes} }}", opset, w=normal(2, 3, 1, 1))
    )
    wide = {"activation_type": QuantType.QInt16, "weight_type": QuantType.QInt16}
    quantize_static(model, out, images(1), nodes_to_quantize=["c"], **wide)
    assert onnx.load(out).opset_import[0].version == 21
    assert plain_error_of(out, model, images(1)) < 2e-4


def test_pre_processing_folds_what_surrounds_a_convolution(out):
    text = """(float[n,3,12,12] x) => (float[n,4,12,12] y) {
        padded = Pad(x, pads)  doubled = Add(w, w)  conv = Conv(padded, doubled)
        y = BatchNormalization(conv, gain, shift, mean, variance) }"""
    statistics = {"gain": normal(4), "shift": normal(4, seed=1), "mean": normal(4, seed=2), "variance": normal(4) ** 2}
    model = named(parse(text, 17, pads=np.int64([0, 0, 1, 1] * 2), w=normal(4, 3, 3, 3), **statistics))
    quant_pre_process(model, out)
    assert [(node.name, node.op_type) for node in onnx.load(out).graph.node] == [("conv", "Conv")]
    assert_same(run_in_ort(out, images(1)[0]), run_in_ort(model, images(1)[0]))
    quant_pre_process(model, out, skip_optimization=True)
    assert operators(out).total() == 4
