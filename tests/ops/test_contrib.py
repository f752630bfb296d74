import numpy as np
import pytest
from one_node import assert_matches_ort, model_and_feed, normal, run

from support import assert_same, run_at_every_level, run_in_ort
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

ATTENTION, MHA = "com.microsoft.Attention", "com.microsoft.MultiHeadAttention"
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
        ("TransposeMatMul", [X, normal(2, 5, 8)], {"transB": 1}),
        ("CDist", [X[0], normal(5, 8)], {"metric": "euclidean"}),
        ("CDist", [X[0], normal(5, 8)], {"metric": "sqeuclidean"}),
        ("Trilu", [X, np.int64(1)], {"upper": 0}),
        ("GridSample", [normal(1, 2, 4, 5), normal(1, 3, 3, 2)], {"padding_mode": "border"}),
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


def test_packed_operands_mean_the_same_as_separate_ones():
    q, k, v = normal(3, 2, 3, 2, 4)
    flat, bias = [each.reshape(2, 3, 8) for each in (q, k, v)], normal(24)
    expected = run_in_ort(*model_and_feed(MHA, [*flat, bias], num_heads=2))
    assert_same(run(MHA, np.stack([q, k, v], 3), None, None, bias, num_heads=2), expected)
    assert_same(run(MHA, flat[0], np.stack([k, v], 3), None, bias, num_heads=2), expected)


def test_multi_head_attention_reports_its_scores():
    model, feed = model_and_feed(MHA, [X, X**2, -X, None, MASK], num_heads=2, outputs=4)
    model.graph.output[3].type.tensor_type.elem_type = model.graph.input[0].type.tensor_type.elem_type
    assert_same(run_at_every_level(model, feed), run_in_ort(model, feed))


@pytest.mark.parametrize("beams", [None, np.int32([[[1, 0, 1, 0, 0, 0], [1, 1, 0, 0, 0, 0]]])])
def test_multi_head_attention_in_a_roomy_cache(beams):
    qkv, cache = normal(3, 2, 1, 8), normal(2, 2, 2, 6, 4)
    past = cache[..., :3, :] if beams is None else np.stack([cache[..., t, :][:, beams[0, :, t]] for t in range(3)], 3)
    y, *present = run_in_ort(*model_and_feed(MHA, [*qkv, None, None, None, *past], num_heads=2, outputs=3))
    actual = run(MHA, *qkv, None, None, None, *cache, np.int32([3]), beams, num_heads=2, outputs=3)
    cache[..., 3, :] = np.stack(present)[..., 3, :]
    assert_same(actual, [y, *cache])


def test_attention_in_a_roomy_cache():
    cache, options = normal(2, 2, 2, 9, 4), {"num_heads": 2, "unidirectional": 1, "outputs": 2}
    y, present = run_in_ort(*model_and_feed(ATTENTION, [*PROJECTION, None, cache[..., :4, :]], **options))
    actual = run(ATTENTION, *PROJECTION, None, cache, None, np.int32([4]), past_present_share_buffer=1, **options)
    cache[..., :7, :] = present
    assert_same(actual, [y, cache])
    with pytest.raises(InvalidArgument, match="no room"):
        run(ATTENTION, *PROJECTION, None, cache, None, np.int32([7]), past_present_share_buffer=1, **options)


def test_masks_in_the_forms_of_other_kernels():
    square = np.int32([[np.tri(5)], [np.eye(5)]])
    for mask, plain in [(square, square[:, 0, :3, :3]), (np.int32([2, 3, 0, 3, 6, 0, 3, 6]), np.int32([2, 3]))]:
        expected = run_in_ort(*model_and_feed(ATTENTION, [*PROJECTION, plain], num_heads=2))
        assert_same(run(ATTENTION, *PROJECTION, mask, num_heads=2), expected)


def test_attention_rotates_its_queries_and_keys():
    q, k, v = np.split(X @ PROJECTION[1] + PROJECTION[2], 3, axis=2)
    angles = np.float32(np.outer([5, 6, 7], [1, 0.01]))
    cos, sin, past = np.cos(angles), np.sin(angles), normal(2, 2, 2, 5, 4)
    q, k = (run_in_ort(*model_and_feed("com.microsoft.RotaryEmbedding", [x, np.int64([0]), cos, sin])) for x in (q, k))
    y, *present = run_in_ort(*model_and_feed(MHA, [q, k, v, None, None, None, *past], num_heads=2, outputs=3))
    assert_same(run(ATTENTION, *PROJECTION, None, past, num_heads=2, do_rotary=1, outputs=2), [y, np.stack(present)])


def test_fusions_that_onnx_runtime_has_only_on_gpus():
    def ort(op, *inputs):
        return run_in_ort(*model_and_feed(op, inputs))

    value, gate = np.split(X + BIAS, 2, axis=2)
    assert_same(run("com.microsoft.BiasSplitGelu", X, BIAS), value * ort("Gelu", gate))
    assert_same(run("com.microsoft.BiasAdd", X, BIAS, X**2), X + BIAS + X**2)
    w = normal(8, 8)
    assert_same(run("com.microsoft.GemmFastGelu", X, w, BIAS), ort("com.microsoft.FastGelu", X @ w, BIAS))


def test_convolutions_with_the_channels_last():
    x, w, bias, window = normal(2, 4, 5, 6), normal(6, 2, 3, 2), normal(6), {"group": 2, "pads": [1, 0, 1, 1]}
    y = run_in_ort(*model_and_feed("Conv", [x, w, bias], **window)).transpose(0, 2, 3, 1)
    x = x.transpose(0, 2, 3, 1)
    assert_same(run("com.microsoft.NhwcConv", x, w.transpose(0, 2, 3, 1), bias, **window), y)
    assert_same(run("com.microsoft.NhwcFusedConv", x, w, bias, y, activation="Relu", **window), np.maximum(2 * y, 0))
