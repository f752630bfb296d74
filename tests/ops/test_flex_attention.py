import numpy as np
import pytest
from one_node import normal

from support import assert_same, parse, run_at_every_level
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

FEED = {"q": normal(2, 4, 3, 8), "k": normal(2, 2, 5, 8), "v": normal(2, 2, 5, 6), "bias": normal(3, 5)}


def with_modifiers(scores, probabilities="Identity(p)"):
    return parse(
        f"""<ir_version: 10, opset_import: ["": 23, "ai.onnx.preview": 1]>
        model (float[?,?,?,?] q, float[?,?,?,?] k, float[?,?,?,?] v, float[3,5] bias) => (float[?,?,?,?] y) {{
          y = ai.onnx.preview.FlexAttention(q, k, v) <
                scale = 0.5,
                prob_mod = after (float[?,?,?,?] p) => (float[?,?,?,?] p2) {{ p2 = {probabilities} }},
                score_mod = before (float[?,?,?,?] s) => (float[?,?,?,?] s2) {{ s2 = {scores} }}>
        }}"""
    )


def test_modifiers_read_outer_values():
    keys, values = (FEED[name].repeat(2, axis=1) for name in "kv")
    weights = np.exp(FEED["q"] @ keys.swapaxes(2, 3) / 2 + FEED["bias"])
    expected = (weights / weights.sum(-1, keepdims=True) * FEED["bias"]) @ values
    assert_same(run_at_every_level(with_modifiers("Add(s, bias)", "Mul(p, bias)"), FEED), expected)


def test_a_modifier_must_keep_the_shape():
    with pytest.raises(InvalidArgument, match=r"score_mod must give float32 \[2,4,3,5\]"):
        run_at_every_level(with_modifiers("Transpose(s)"), FEED)


def test_heads_must_divide():
    with pytest.raises(InvalidArgument, match="multiple of the 2 key heads"):
        run_at_every_level(with_modifiers("Neg(s)"), FEED | {"q": normal(2, 3, 3, 8)})
