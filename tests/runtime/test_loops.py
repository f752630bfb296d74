"""What is known about a loop's values before it runs, and Scan in its two forms."""

import numpy as np
import pytest

from support import assert_same, parse, run_at_every_level, run_in_ort, session

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def loop_over_x(step, scanned):
    """`v` starts as x, `step` makes `next` of it, and `scanned` makes `seen`."""
    model = parse(
        f"""(int64 turns, float[2,3,4] x) => (float[] last, float[] all) {{
            last, all = Loop(turns, "", x) <body = b (int64 i, bool go, float[] v)
                    => (bool more, float[] next, float[] seen) {{
                more = Identity(go)  {step}  {scanned}
            }}>
        }}""",
        zero=np.array([0]),
    )
    return lambda turns: run_at_every_level(model, turns=np.array(turns), x=X)


def test_a_loop_without_turns_gives_its_scan_output_the_shape_of_the_slices():
    last, seen = loop_over_x("next = Neg(v)", "seen = Abs(next)")(0)
    assert_same([last, seen], [X, np.zeros((0, 2, 3, 4), np.float32)])


@pytest.mark.parametrize(
    ("step", "sizes"),
    [
        ("next = Neg(v)", [2, 2, 2, 2]),
        ("next = Concat<axis=0>(v, v)", [2, 4, 8, 16]),
        ("next = Transpose<perm=[1,2,0]>(v)", [2, 3, 4, 2]),
        ("t = Transpose<perm=[1,2,0]>(v)  next = Concat<axis=2>(t, t)", [2, 3, 4, 4]),
        ("next = Unsqueeze(v, zero)", [2, 1, 1, 1]),
    ],
)
def test_the_shape_of_a_carried_value_is_folded_only_if_it_never_changes(step, sizes):
    _, seen = loop_over_x(step, "s = Shape(v)  first = Gather(s, zero)  seen = Cast<to=1>(first)")(4)
    assert seen.ravel().tolist() == sizes


def test_a_counter_that_is_declared_as_a_vector_is_one():
    model = parse(
        """(int64 turns, float[2,3,4] x) => (float[] rows) {
            rows = Loop(turns, "") <body = b (int64[1] i, bool go) => (bool more, float[] row) {
                more = Identity(go)  row = Gather(x, i)
            }>
        }"""
    )
    feed = {"turns": np.array(2), "x": X}
    assert_same([run_at_every_level(model, feed), run_in_ort(model, feed)], [X[:, None], X[:, None]])


def test_a_scan_output_that_changes_its_shape_is_refused():
    with pytest.raises(Exception, match=r"must keep its shape, but was \[2,3,4\] and then \[4,3,4\]"):
        loop_over_x("next = Concat<axis=0>(v, v)", "seen = Neg(v)")(2)


SUMMING_BODY = (
    "body = b (float[?] sum, float[?] row) => (float[?] next, float[?] seen) { next = Add(sum, row)  seen = Neg(next) }"
)


def test_scan_along_other_axes_and_backwards():
    model = parse(
        f"""(float[n] start, float[n,t] x) => (float[n] total, float[n,t] sums) {{
            total, sums = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[-1], scan_input_directions=[1],
                scan_output_axes=[1], scan_output_directions=[1], {SUMMING_BODY}>
        }}"""
    )
    x = X.reshape(2, 12)
    outputs = run_at_every_level(model, start=np.zeros(2, np.float32), x=x)
    assert_same(outputs, [x.sum(1), -x[:, ::-1].cumsum(1)[:, ::-1]])


@pytest.mark.parametrize("direction", [0, 1])
def test_the_batched_scan_of_opset_8(direction):
    model = parse(
        f"""(int64[b] lengths, float[b,4] start, float[b,t,4] x) => (float[b,4] total, float[b,t,4] sums) {{
            total, sums = Scan(lengths, start, x) <num_scan_inputs=1, directions=[{direction}], {SUMMING_BODY}>
        }}""",
        opset=8,
    )
    feed = {"lengths": np.array([3, 2]), "start": X[:, 0], "x": X}
    assert_same(run_at_every_level(model, feed), run_in_ort(model, feed))
    with pytest.raises(Exception, match="length must be 1 to 3, got 4"):
        session(model).run(None, {**feed, "lengths": np.array([3, 4])})
