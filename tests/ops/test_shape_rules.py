"""What the rules claim about symbolic sizes must hold for every size, 0 and 1 included.

Each model reports the shape of `y`, which the optimiser folds to whatever the rules claim.
"""

import itertools

import numpy as np
import pytest

from support import LEVELS, assert_same, parse, run_in_ort, session

HUGE = np.iinfo(np.int64).max
CONSTANTS = {"zero": 0, "one": 1, "two": 2, "three": 3, "minus_one": -1, "minus_two": -2, "huge": HUGE, "tiny": -HUGE}


def truncated(a, b):
    return int(a / b)


CASES = {
    "y = Slice(x, one, huge)": lambda x, a, b: x[1:].shape,
    "y = Slice(x, minus_two, huge)": lambda x, a, b: x[-2:].shape,
    "y = Slice(x, zero, minus_one, zero, two)": lambda x, a, b: x[:-1:2].shape,
    "y = Slice(x, minus_one, tiny, zero, minus_two)": lambda x, a, b: x[::-2].shape,
    "y = Slice(x, zero, b)": lambda x, a, b: x[:b].shape,
    "n = Sub(b, two)  y = Slice(x, n, a)": lambda x, a, b: x[b - 2 : a].shape,
    "n = Neg(b)  y = Slice(x, n, huge)": lambda x, a, b: x[-b:].shape,
    "t = Concat<axis=0>(a, b, minus_one, two)  y = Reshape<allowzero=1>(x, t)": lambda x, a, b: (a, b, 3, 2),
    "n = Mul(a, two)  t = Concat<axis=0>(n, minus_one)  y = Reshape<allowzero=1>(x, t)": lambda x, a, b: (
        (2 * a, 3 * b) if a else (0, 6 * b)
    ),
    "e = Transpose<perm=[1,0,2]>(x)  v = Slice(e, zero, zero, two)  y = Concat<axis=2>(v, x)": lambda x, a, b: x.shape,
    "t = Concat<axis=0>(minus_one, three)  y = Reshape(x, t)": lambda x, a, b: (a * b * 2, 3),
    "e = Slice(x, zero, zero, two)  t = Concat<axis=0>(b, a, zero)  y = Reshape(e, t)": lambda x, a, b: (
        b or a,
        a or b,
        0,
    ),
    "n = Sub(a, two)  y = Range(b, n, one)": lambda x, a, b: (len(range(b, a - 2)),),
    "y = Range(a, zero, minus_two)": lambda x, a, b: (len(range(a, 0, -2)),),
    "n = Sub(a, three)  q = Div(n, two)  y = Range(minus_two, q, one)": lambda x, a, b: (truncated(a - 3, 2) + 2,),
    "n = Mod(a, two)  y = ConstantOfShape(n)": lambda x, a, b: (a % 2,),
    "f = Cast<to=9>(a)  n = Cast<to=7>(f)  y = ConstantOfShape(n)": lambda x, a, b: (int(a > 0),),
    "c = Less(a, b)  n = Where(c, b, a)  y = ConstantOfShape(n)": lambda x, a, b: (max(a, b),),
    "c = Equal(s, minus_one)  t = Where(c, one, s)  y = Expand(one, t)": lambda x, a, b: x.shape,
    "n = ReduceProd(s)  y = Tile(two, n)": lambda x, a, b: (x.size,),
    "n = Add(a, huge)  c = Less(n, zero)  m = Cast<to=7>(c)  y = Tile(two, m)": lambda x, a, b: (int(a > 0),),
    "y = Squeeze(x)": lambda x, a, b: x.squeeze().shape,
    "u, y = Split<num_outputs=2>(x)": lambda x, a, b: (a // 2, b, 6),
}


@pytest.mark.parametrize("body", CASES)
def test_shape_holds_for_every_size(body):
    model = parse(
        f"""(float[A,B,6] x) => (int64[R] result) {{
            s = Shape(x)  a = Gather(s, zero)  b = Gather(s, one)
            {body}
            result = Shape(y)
        }}""",
        **{name: np.int64([value]) for name, value in CONSTANTS.items()},
    )
    for level in LEVELS:
        loaded = session(model, level)
        for a, b in itertools.product([0, 1, 2, 5], repeat=2):
            x = np.zeros((a, b, 6), np.float32)
            assert tuple(loaded.run(None, {"x": x})[0]) == CASES[body](x, a, b), (level, a, b)


def test_minus_one_beside_an_allowed_zero(run_at_every_level):
    model = parse(
        """(float[A,B,6] x) => (float[A,C] y) {
            a = Shape<end=1>(x)  t = Concat<axis=0>(a, minus_one)  y = Reshape<allowzero=1>(x, t)
        }""",
        minus_one=np.int64([-1]),
    )
    assert run_at_every_level(model, x=np.zeros((0, 2, 6), np.float32)).shape == (0, 12)


@pytest.mark.parametrize("past", [(1, 0, 3), (2, 0, 5), (2, 4, 3)])
def test_empty_cache_may_have_any_other_sizes(run_at_every_level, past):
    model = parse(
        """(float[A,P,D] past, float[B,S,3] x) => (float[B,T,3] y, int64[1] batch) {
            y = Concat<axis=1>(past, x)  batch = Shape<end=1>(y)
        }"""
    )
    feed = {"past": np.ones(past, np.float32), "x": np.arange(12, dtype=np.float32).reshape(2, 2, 3)}
    assert_same(run_at_every_level(model, feed), run_in_ort(model, feed))
