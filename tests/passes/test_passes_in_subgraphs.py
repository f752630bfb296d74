import numpy as np
import pytest
from rewriting import BASIC, optimised, weights

from support import parse, session


def rewrites(model):
    return {each["name"]: each["rewrites"] for each in session(model).report()["passes"]}


@pytest.mark.parametrize(("width", "expected"), [(4, ["Relu", "Neg"]), (5, ["Exp"])])
def test_if_on_a_fixed_size_is_inlined(width, expected):
    model = parse(
        f"""(float[n,{width}] x) => (float[n,{width}] y) {{
            s = Shape<start=1>(x)  c = Equal(s, four)
            y = If(c) <then_branch = t () => (float[] a) {{ r = Relu(x)  a = Neg(r) }},
                       else_branch = e () => (float[] b) {{ b = Exp(x) }}> }}""",
        four=np.array([4]),
    )
    assert optimised(model, level=BASIC) == expected


def test_inlined_branch_keeps_its_own_subgraphs():
    model = parse(
        """(float[3] x, bool c) => (float[3] y) {
            y = If(yes) <then_branch = t () => (float[3] a) {
                    r = Relu(x)
                    a = If(c) <then_branch = tt () => (float[3] p) { p = Add(r, x) },
                               else_branch = te () => (float[3] q) { q = Neg(r) }> },
                else_branch = e () => (float[3] b) { b = Exp(x) }> }""",
        yes=np.True_,
    )
    feeds = [{"x": weights(3), "c": np.array(c)} for c in (True, False)]
    assert sorted(optimised(model, level=BASIC, feeds=feeds)) == ["Add", "If", "Neg", "Relu"]


def test_capture_that_becomes_constant_folds_and_fuses_inside():
    model = parse(
        """(float[n,4] x, bool c) => (float[n,4] y) {
            w = Neg(stored)  unread = Exp(x)  r = Abs(x)
            y = If(c) <then_branch = t () => (float[n,4] a) { dead = Neg(unread)  p = MatMul(x, w)  a = Relu(p) },
                       else_branch = e () => (float[n,4] b) { b = Sub(r, x) }> }""",
        stored=weights(4, 4),
    )
    feeds = [{"x": weights(3, 4), "c": np.array(c)} for c in (True, False)]
    assert sorted(optimised(model, feeds=feeds)) == ["Abs", "FusedMatMul", "If", "Sub"]
    assert rewrites(model)["prune_captures"] == 2


def test_captured_intermediate_is_not_fused_away():
    model = parse(
        """(float[n,4] x, bool c) => (float[n,4] y, float[n,4] z) {
            p = MatMul(x, w)  y = Relu(p)
            z = If(c) <then_branch = t () => (float[n,4] a) { a = Neg(p) },
                       else_branch = e () => (float[n,4] b) { b = Abs(p) }> }""",
        w=weights(4, 4),
    )
    assert "Relu" in optimised(model)


def test_loop_body_is_fused():
    model = parse(
        """(float[n,4] x) => (float[n,4] y) {
            y = Loop(three, yes, x) <body = b (int64 i, bool c, float[n,4] h) => (bool more, float[n,4] next) {
                more = Identity(c)  p = MatMul(h, w)  s = Sigmoid(p)  g = Mul(p, s)  next = Add(g, x) }> }""",
        three=np.int64(3),
        yes=np.True_,
        w=weights(4, 4),
    )
    assert sorted(optimised(model)) == ["FusedMatMul", "Loop"]


def test_shape_of_a_value_that_grows_in_a_loop_is_not_folded():
    model = parse(
        """(float[2] x) => (float[m] y, int64[3,1] sizes) {
            y, sizes = Loop(three, yes, x) <
              body = b (int64 i, bool c, float[] h) => (bool more, float[] g, int64[1] s) {
                more = Identity(c)  g = Concat<axis=0>(h, x)  s = Shape(h) }> }""",
        three=np.int64(3),
        yes=np.True_,
    )
    assert "Shape" in optimised(model)
