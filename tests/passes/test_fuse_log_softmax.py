import numpy as np
import pytest

from support import Level, assert_same, parse, run_at_every_level, run_in_ort, session

X = np.random.default_rng(0).normal(size=(3, 3, 3)).astype(np.float32)


def spelled_out(opset=13, largest="ReduceMax<axes=[1]>(x)", total="ReduceSum(e, one)", power="d"):
    return parse(
        f"""(float[3,3,3] x) => (float[3,3,3] y) {{
          m = {largest}  d = Sub(x, m)  e = Exp({power})  s = {total}  l = Log(s)  y = Sub(d, l)
        }}""",
        opset=opset,
        one=np.int64([1]),
        two=np.int64([2]),
    )


def test_a_probability_near_one_keeps_its_digits():
    x = np.zeros((3, 3, 3), np.float32)
    x[:, 1:] = -20
    (y,) = session(spelled_out(), Level.ORT_ENABLE_EXTENDED).run(None, {"x": x})
    np.testing.assert_allclose(y[:, 0], -2 * np.exp(-20), rtol=1e-6)


@pytest.mark.parametrize(
    "variation",
    [
        {},
        {"opset": 18, "largest": "ReduceMax(x, one)"},
        {"opset": 11, "total": "ReduceSum<axes=[1]>(e)"},
        {"opset": 11, "largest": "ReduceMax<axes=[-1]>(x)", "total": "ReduceSum<axes=[2]>(e)"},
        {"total": "ReduceSum(e, two)"},
        {"total": "ReduceSum<keepdims=0>(e, one)"},
        {"total": "ReduceSum(e)"},
        {"largest": "ReduceMax<axes=[1], keepdims=0>(x)"},
        {"power": "x"},
    ],
)
def test_the_pattern_and_its_near_misses_keep_their_meaning(variation):
    model = spelled_out(**variation)
    assert_same(run_at_every_level(model, x=X), run_in_ort(model, x=X))
