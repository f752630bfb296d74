"""Operators that others have fused must reach the tuned kernels."""

import numpy as np
import pytest
from rewriting import random_feed, weights

from support import assert_same, parse, run_at_every_level, run_in_ort, session


def check(model, kernel, feed=None, sizes=None, peer=True):
    feed = random_feed(model, 0, sizes) | (feed or {})
    actual = run_at_every_level(model, feed)
    if peer:
        assert_same(actual, run_in_ort(model, feed))
    nodes = session(model).report()["nodes"]
    assert [node["op"] for node in nodes if node["kernel"] == "plain" and "." in node["op"]] == []
    assert any(kernel in node["kernel"] for node in nodes)
    return actual


@pytest.mark.parametrize("opset", [23, 24])
@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", ["bool[t, n]", "float[b, 1, t, n]", "float[1, 6, t, n]"])
def test_attention_with_a_cache_and_grouped_heads(mask, causal, opset):
    model = parse(
        f"""(float[b, 6, t, 4] q, float[b, 2, t, 4] k, float[b, 2, t, 5] v, {mask} m, float[b, 2, p, 4] pk,
             float[b, 2, p, 5] pv) => (float[b, 6, t, 5] y, float[b, 2, n, 4] nk, float[b, 2, n, 5] nv) {{
              y, nk, nv = Attention<is_causal={causal}>(q, k, v, m, pk, pv) }}""",
        opset,
    )
    check(model, "attention", sizes={"t": 3, "p": 7, "n": 10})


@pytest.mark.parametrize("mask", [np.array([[False] * 3, [True, False, True]]), np.float32([[-np.inf] * 3, [0, 1, 0]])])
def test_query_that_sees_nothing_gets_zeros(mask):
    text = """(float[1, 2, 8] q, float[1, 3, 8] k) => (float[1, 2, 8] y) {
        y = Attention<q_num_heads=2, kv_num_heads=2>(q, k, k, m) }"""
    assert check(parse(text, 24, m=mask), "attention", peer=False)[0, 0].tolist() == [0] * 8


def test_keys_beyond_a_short_mask_are_hidden():
    text = """(float[1, 1, 2, 4] q, float[1, 1, s, 4] k, float[2, n] m) => (float[1, 1, 2, 4] y) {
        y = Attention(q, k, k, m) }"""
    k = weights(1, 1, 5, 4)
    assert_same(check(parse(text, 24), "attention", {"k": k}, {"n": 1}, peer=False), k[:, :, [0, 0]])


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("causal", [0, 1])
def test_bert_layer_of_onnx_runtimes_optimiser(opset, causal):
    text = f"""(int32[b, s] ids, int32[b, s] mask) => (float[b, s, 8] y) {{
        x, ends = com.microsoft.EmbedLayerNormalization(ids, , words, places, , gamma, beta, mask)
        a = com.microsoft.Attention<num_heads=2, unidirectional={causal}>(x, qkv, qkv_bias, ends)
        p = MatMul(a, w)
        n = com.microsoft.SkipLayerNormalization(p, x, gamma, beta, beta)
        h = MatMul(n, w)
        g = com.microsoft.BiasGelu(h, beta)
        y = com.microsoft.FastGelu(g, gamma) }}"""
    tables = {"words": weights(9, 8), "places": weights(5, 8), "qkv": weights(8, 24) / 3, "qkv_bias": weights(24)}
    model = parse(text, opset, gamma=weights(8), beta=weights(9)[:8], w=weights(8, 8), **tables)
    ids = np.int32([[1, 8, 3, 4], [5, 2, 0, 0]])
    check(model, "attention", {"ids": ids, "mask": np.sign(ids)})
    assert [node["op"] for node in session(model).report()["nodes"]].count("FusedMatMul") == 3


def test_multi_head_attention_of_width_1_with_a_bias_of_unknown_length():
    text = """(float[b, t, 1] q, float[b, 9, 1] k, float[b, 9, 1] v, float[n] bias) => (float[b, t, 1] y) {
        y = com.microsoft.MultiHeadAttention<num_heads=1>(q, k, v, bias) }"""
    check(parse(text), "attention", sizes={"n": 3})


def test_multi_head_attention_with_bias_mask_and_cache():
    text = """(float[b, t, 8] q, float[b, t, 8] k, float[b, t, 8] v, int32[b, n] m, float[b, 2, t, n] extra,
               float[b, 2, p, 4] pk, float[b, 2, p, 4] pv)
        => (float[b, t, 8] y, float[b, 2, n, 4] nk, float[b, 2, n, 4] nv) {
        y, nk, nv = com.microsoft.MultiHeadAttention<num_heads=2>(q, k, v, bias, m, extra, pk, pv) }"""
    mask = np.int32([[1, 1, 0, 1, 1], [0, 1, 1, 1, 0]])
    check(parse(text, bias=weights(24)), "attention", {"m": mask}, {"b": 2, "t": 2, "p": 3, "n": 5})


@pytest.mark.parametrize(
    ("call", "kernel"),
    [
        ("Gelu(x)", "elementwise"),
        ("QuickGelu<alpha=1.5>(x)", "elementwise"),
        ("SkipSimplifiedLayerNormalization<epsilon=0.1>(x, x, row)", "layer_norm"),
        ("FusedMatMul<alpha=0.5, transB=1>(x, x)", "gemm"),
        ("FusedMatMul<transA=1, transBatchA=1>(x, x)", "gemm"),
        ('FusedConv<activation="Clip", activation_params=[0.0, 2.0]>(x, filters, row, x)', "conv"),
        ('FusedConv<activation="HardSigmoid", activation_params=[0.3, 0.4]>(x, filters)', "conv"),
    ],
)
def test_one_operator(call, kernel):
    text = f"(float[4, 4, 4] x) => (float[4, 4, 4] y) {{ y = com.microsoft.{call} }}"
    check(parse(text, row=weights(4), filters=weights(4, 4, 1)), kernel)


def test_gemm_with_an_activation():
    text = """(float[n, 4] x) => (float[n, 3] y) {
        y = com.microsoft.FusedGemm<transB=1, activation="LeakyRelu", activation_alpha=0.3>(x, w, b) }"""
    check(parse(text, w=weights(3, 4), b=weights(3)), "gemm")


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("skip", ["float[2, 4]", "float[2, 4, 4, 4]"])
def test_group_norm_of_a_sum(skip, channels_last):
    text = f"""(float[2, 4, 4, 4] x, {skip} skip) => (float[2, 4, 4, 4] y, float[2, 4, 4, 4] sum) {{
        y, sum = com.microsoft.SkipGroupNorm<groups=2, activation=1, channels_last={channels_last}>
            (x, g, b, skip, g) }}"""
    check(parse(text, 17, g=weights(4), b=weights(5)[:4]), "norm", peer=False)


def test_norm_whose_statistics_are_read_stays():
    text = """(float[1, 2, 4] x) => (float[1, 2, 4] y, float[1, 2, 1] mean) {
        y, mean = com.microsoft.SkipLayerNormalization(x, x, g) }"""
    x = weights(1, 2, 4)
    assert_same(run_at_every_level(parse(text, g=weights(4)), x=x)[1], 2 * x.mean(-1, keepdims=True))


def test_hidden_keys_may_hold_anything_but_visible_ones_count():
    text = """(float[1, 1, 3, 2] q, float[1, 1, 3, 2] k, float[1, 1, 3, 2] v, float[3, 3] m) => (float[1, 1, 3, 2] y) {
        y = Attention<is_causal=1>(q, k, v, m) }"""
    feed = {"q": np.ones((1, 1, 3, 2), np.float32), "k": np.float32([[[[1, 1], [np.nan, 1], [-np.inf, 1]]]])}
    feed |= {"v": weights(1, 1, 3, 2), "m": np.float32([[0, 0, np.nan], [0, 0, 0], [-np.inf, -np.inf, 0]])}
    expected = np.float32([[[feed["v"][0, 0, 0], [np.nan] * 2, [0, 0]]]])
    assert_same(check(parse(text, 24), "attention", feed, peer=False), expected)


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_heads_that_are_known_only_at_run_time(groups):
    text = """(float[b, h, t, 4] q, float[b, g, s, 4] k, bool[1, h, t, s] m) => (float[b, h, t, 4] y) {
        y = Attention(q, k, k, m) }"""
    check(parse(text, 23), "attention", sizes={"h": 4, "g": groups, "s": 20})
