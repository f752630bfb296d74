"""Each case is a pattern that fuses, and the same with one change that keeps it from fusing."""

import numpy as np
import onnx
import pytest
from explained import explained, named, ones

INPUTS = "float[2,4,8] x, float[2,8,4] k, float[2,4,4] m, float[3,2,4,4] wide, float[1,4,6,6] image, float[4,4,1,1] fed"
NUMBERS = {
    "half": 0.5,
    "one": 1,
    "three": 3,
    "six": 6,
    "five": 5,
    "zero": 0,
    "root": 2**0.5,
    "rough": 1.41,
    "eps": 1e-5,
}
WEIGHTS = {name: np.float32(value) for name, value in NUMBERS.items()} | {
    "w": ones(4, 4, 1, 1),
    "taps": ones(4, 1, 3, 3),
    "c": ones(4),
    "plane": ones(6, 6),
    "last": np.array([-1]),
    "middle": np.array([1]),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "bytes": np.ones((8, 8), np.int8),
    "scales": ones(8),
}

ATTENTION = "s = MatMul(x, k)  d = Div(s, three)  a = Add(d, m)  p = Softmax<axis=-1>(a)  y = MatMul(p, x)"
GELU = "d = Div(x, root)  e = Erf(d)  a = Add(e, one)  p = Mul(x, a)  y = Mul(p, half)"
NORM = """u = ReduceMean(x, last)  d = Sub(x, u)  q = Mul(d, d)  v = ReduceMean(q, last)
          a = Add(v, eps)  r = Sqrt(a)  y = Div(d, r)"""
HARD_SWISH = "a = Add(x, three)  r = Clip(a, zero, six)  p = Mul(x, r)  y = Div(p, six)"
CONV_NORM = "u = Conv(image, w)  y = BatchNormalization(u, c, c, c, c)"
CONV_RELU = "u = Conv(image, w)  y = Relu(u)"
CONV_SUM = "u = Conv(image, w)  y = Add(u, image)"
EXPANSION = "u = Conv(image, w)  y = Conv<group=4>(u, taps)"
PAD_CONV = "p = Pad(image, pads, zero)  y = Conv(p, w)"
QUANTIZED = """q = QuantizeLinear(x, half)  d = DequantizeLinear(q, half)
               b = DequantizeLinear<axis=1>(bytes, scales)  y = MatMul(d, b)"""

# The pass, the pattern, what to replace and with what, and the reason.
CASES = [
    ("fuse_attention", ATTENTION, "y =", "extra = Identity(p)  y =", "node 'p' (Softmax) is also an output"),
    ("fuse_attention", ATTENTION, "y =", "extra = Neg(a)  y =", "node 'a' (Add) is also read by node 'extra' (Neg)"),
    ("fuse_attention", ATTENTION, "y =", "extra = Neg(d)  y =", "node 'd' (Div) is also read by node 'extra' (Neg)"),
    ("fuse_attention", ATTENTION, "axis=-1", "axis=1", "node 'p' (Softmax) is not known to be over the last axis"),
    ("fuse_attention", ATTENTION, "Add(d, m)", "Add(d, wide)", "a mask broadcasts the scores of node 's'"),
    ("fuse_attention", ATTENTION, "a = Add(d, m)", "t = Tanh(d)  a = Add(t, m)", "node 't' (Tanh) is in the way"),
    ("fuse_attention", ATTENTION, "y = MatMul(p,", "g = Mul(p, m)  y = MatMul(g,", "node 'g' (Mul) is in the way"),
    (
        "fuse_attention",
        ATTENTION,
        "p = Softmax<axis=-1>(a)",
        "b = Add(a, m)  g = Tanh(b)  p = Softmax(g)",
        "'g' (Tanh)",
    ),
    (
        "fuse_attention",
        ATTENTION,
        "p = Softmax<axis=-1>(a)",
        "up = Cast<to=11>(a)  soft = Softmax(up)  p = Cast<to=1>(soft)",
        "node 'p' (Cast) is in the way, and node 'up' (Cast) is in the way",
    ),
    ("fuse_gelu", GELU, "root", "rough", "a constant comes to 0.7092199 where the formula has 0.7071068"),
    ("fuse_gelu", GELU, "y =", "extra = Neg(e)  y =", "node 'e' (Erf) is also read by node 'extra' (Neg)"),
    ("fuse_layer_norm", NORM, "q, last", "q, middle", "node 'v' (ReduceMean) does not reduce just the last axis"),
    ("fuse_layer_norm", NORM, "v, eps", "v, scales", "its epsilon 'scales' is not one constant"),
    ("fuse_hard_swish", HARD_SWISH, "zero, six", "zero, five", "node 'r' (Clip) clips to [0, 5], not to [0, 6]"),
    ("fold_conv_affine", CONV_NORM, "image, w", "image, fed", "the weights of node 'u' (Conv) are not constant"),
    ("fold_conv_affine", CONV_NORM, "y =", "extra = Neg(u)  y =", "node 'u' (Conv) is also read by node 'extra'"),
    ("fuse_epilogue", CONV_RELU, "y =", "extra = Identity(u)  y =", "node 'u' (Conv) is also an output"),
    ("fuse_epilogue", CONV_RELU, "y = Relu(u)", "r = Relu(u)  y = Tanh(r)", "has an activation already"),
    ("fuse_epilogue", CONV_SUM, "y = Add(u, image)", "r = Relu(u)  y = Add(r, plane)", "node 'y' (Add) broadcasts"),
    ("fuse_expansion", EXPANSION, "y =", "extra = Neg(u)  y =", "node 'u' (Conv) is also read by node 'extra' (Neg)"),
    ("fold_conv_pad", PAD_CONV, "pads, zero", "pads, one", "node 'p' (Pad) does not pad with zeros"),
    ("use_integer_product", QUANTIZED, "axis=1", "axis=0", "'b' is not dequantised from bytes with one scale"),
]


def merged(bodies):
    """One model with all of them side by side, since measuring the machine takes longer than all else."""
    graph = onnx.helper.make_graph([], "cases", [], [])
    for index, body in enumerate(bodies):
        outputs = "float[] y, float[] extra" if "extra" in body else "float[] y"
        model = named(f"({INPUTS}) => ({outputs}) {{ {body} }}", **WEIGHTS)
        graph.MergeFrom(onnx.compose.add_prefix_graph(model.graph, f"{index}:"))
    model.graph.CopyFrom(graph)
    return model


@pytest.fixture(scope="module")
def misses():
    return explained(merged([pattern.replace(old, new) for _, pattern, old, new, _ in CASES]))["near_misses"]


@pytest.mark.parametrize("index", range(len(CASES)), ids=[case[-1] for case in CASES])
def test_the_reason_is_the_change(misses, index):
    name, *_, reason = CASES[index]
    (miss,) = [miss for miss in misses if miss["nodes"][0].startswith(f"{index}:")]
    assert miss["pass"] == name
    assert reason in miss["reason"].replace(f"{index}:", "")
    assert f"{index}:y" in miss["sources"]


def test_what_fuses_and_what_is_something_else_are_no_near_misses():
    gate = "u = Conv(image, w)  s = Sigmoid(u)  y = Mul(image, s)"
    scaled_erf = GELU.replace("root", "three")
    assert explained(merged([*{case[1] for case in CASES}, gate, scaled_erf]))["near_misses"] == []


def test_another_type_is_the_reason_whatever_else_is_amiss():
    model = named(f"(double[2,4,8] x, double[2,8,4] k, double[2,4,4] m) => (double[] y) {{ {ATTENTION} }}", three=3.0)
    result = explained(model)
    assert [miss["reason"] for miss in result["near_misses"]] == ["'y' is float64, and the fusion is for float32"]
    expected = "100% of the time is in 5 nodes that nearly fused as attention, but 'y' is float64"
    assert any(finding["text"].startswith(expected) for finding in result["findings"])
