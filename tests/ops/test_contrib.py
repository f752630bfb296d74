import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

X = normal(2, 3, 8)
GAMMA, BETA, BIAS = normal(3, 8)
IDS = np.int32([[4, 0, 2], [1, 1, 3]])
MASK = np.int32([[1, 1, 0], [1, 1, 1]])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, BIAS], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, BIAS], {}),
        ("QuickGelu", [X], {}),
        ("SkipLayerNormalization", [X, normal(3, 8), GAMMA], {}),
        ("SkipLayerNormalization", [X, X**2, GAMMA, BETA, BIAS], {"epsilon": 0.1, "outputs": 4}),
        ("SkipSimplifiedLayerNormalization", [X, X**2, GAMMA, BIAS], {"epsilon": 0.1, "outputs": 4}),
        (
            "EmbedLayerNormalization",
            [IDS, MASK, normal(5, 8), normal(4, 8), normal(2, 8), GAMMA, BETA, MASK],
            {"outputs": 3},
        ),
        (
            "EmbedLayerNormalization",
            [IDS, None, normal(5, 8), normal(6, 8), None, GAMMA, BETA, None, IDS[:1]],
            {"outputs": 2},
        ),
        ("FusedMatMul", [X, normal(2, 5, 8)], {"transB": 1, "alpha": 0.5}),
        ("FusedMatMul", [normal(4, 2, 3, 5), normal(4, 2, 3, 6)], {"transA": 1, "transBatchA": 1, "transBatchB": 1}),
        ("FusedGemm", [X[0], normal(8, 8), BIAS], {"activation": "LeakyRelu", "activation_alpha": 0.2}),
        ("FusedConv", [X, normal(4, 3, 3)], {"activation": "Clip", "activation_params": [-1.0, 2.0]}),
        ("FusedConv", [X, normal(4, 3, 3), normal(4), normal(2, 4, 6)], {"activation": "Relu"}),
    ],
)
def test_fused_operators(op, inputs, attributes):
    assert_matches_ort(f"com.microsoft.{op}", *inputs, **attributes)


def test_simplified_layer_norm_is_in_the_standard_domain():
    assert_matches_ort("SimplifiedLayerNormalization", X, GAMMA, opset=14, outputs=2)


PROJECTION = [X, normal(8, 24) / 3, normal(24)]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize(
    "mask", [None, MASK, np.int32([2, 3]), np.int32([3, 2, 0, 0]), np.int32([np.eye(3), np.tri(3)])]
)
def test_attention_masks(mask, unidirectional):
    assert_matches_ort("com.microsoft.Attention", *PROJECTION, mask, num_heads=2, unidirectional=unidirectional)


def test_attention_with_a_cache():
    inputs = [*PROJECTION, None, normal(2, 2, 2, 5, 4)]
    assert_matches_ort("com.microsoft.Attention", *inputs, num_heads=2, unidirectional=1, outputs=2)


def test_attention_with_a_bias_and_wider_values():
    inputs = [*PROJECTION, np.int32([3, 3, 1, 0]), None, normal(1, 2, 3, 3)]
    assert_matches_ort("com.microsoft.Attention", *inputs, num_heads=2, qkv_hidden_sizes=[6, 6, 12], scale=0.3)


@pytest.mark.parametrize(
    ("inputs", "attributes"),
    [
        ([normal(2, 5, 8), normal(2, 5, 6), normal(22), np.int32([4, 2])], {}),
        ([X**2, -X, None, MASK, normal(2, 1, 3, 3)], {"scale": 0.2}),
        ([normal(2, 2, 5, 4), normal(2, 2, 5, 4) ** 2, normal(24)], {}),
        ([X**2, -X, normal(24), None, None, *normal(2, 2, 2, 5, 4)], {"unidirectional": 1, "outputs": 3}),
    ],
)
def test_multi_head_attention(inputs, attributes):
    assert_matches_ort("com.microsoft.MultiHeadAttention", X, *inputs, num_heads=2, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("BiasGelu", [X, normal(3)], {}, r"bias must have the shape \[8\]"),
        ("FusedGemm", [X[0], normal(8, 8)], {"activation": "Shape"}, "activation must be one of"),
        ("Attention", PROJECTION, {"num_heads": 3}, "3 equal parts"),
        ("Attention", [*PROJECTION, np.int32([1, 1, 1])], {"num_heads": 2}, "mask of positions"),
    ],
)
def test_bad_fused_operators_are_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(f"com.microsoft.{op}", *inputs, **attributes)
