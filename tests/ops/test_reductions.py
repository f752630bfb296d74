import itertools

import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from support import assert_same
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument


@pytest.mark.parametrize("axes", [axes for n in range(1, 5) for axes in itertools.combinations(range(4), n)])
def test_every_set_of_axes(axes):
    x = normal(3, 1, 4, 70, dtype=np.float64)
    assert_same(run("ReduceSum", x, np.int64(axes), keepdims=0), np.asarray(x.sum(axes)))
    assert_same(run("ReduceMax", x, opset=13, axes=axes), x.max(axes, keepdims=True))


def test_float_sums_do_not_stall():
    x = np.float32([2**24, *[1] * 1000])
    assert run("ReduceSum", x).tolist() == [2**24 + 1000]
    assert run("CumSum", x, np.int64(0))[-1] == 2**24 + 1000
    assert run("ReduceMean", np.full(768, 20000, np.float16)).tolist() == [20000]


def test_integer_reductions_are_exact():
    assert run("ReduceSum", np.int64([2**60, 1])).tolist() == [2**60 + 1]
    assert run("ReduceMean", np.int32([-(2**31), -(2**31), -1])).tolist() == [-((2**32 + 1) // 3)]


def test_log_sum_exp_at_the_extremes():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, np.inf], [np.nan, np.inf]])
    assert_same(
        run("ReduceLogSumExp", x, np.int64([1]), keepdims=0), np.float32([1000 + np.log(2), -np.inf, np.inf, np.nan])
    )


def test_nan_is_the_extreme():
    x = np.float32([1, np.nan, 3])
    assert np.isnan(run("ReduceMax", x)) and np.isnan(run("ReduceMin", x))
    assert run("ArgMax", x).tolist() == run("ArgMin", x).tolist() == [1]
    assert run("TopK", x, np.int64([3]), outputs=2)[1].tolist() == [1, 2, 0]


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [0, 1, 7, 40])
def test_top_k_breaks_ties_by_position(k, largest):
    x = np.round(normal(2, 40, 3) * 2).astype(np.int32)
    order = np.argsort(-x if largest else x, axis=1, kind="stable")[:, :k]
    assert_same(
        run("TopK", x, np.int64([k]), outputs=2, axis=1, largest=largest), [np.take_along_axis(x, order, 1), order]
    )


def test_top_k_took_an_attribute_before_opset_10():
    assert_matches_ort("TopK", normal(2, 5), opset=9, outputs=2, k=2)


def test_cumulative_sum_along_an_outer_axis():
    assert_matches_ort("CumSum", normal(2, 3, 70), np.int32(1), exclusive=1, reverse=1)


def test_selections_may_be_empty():
    assert run("NonZero", np.zeros((2, 3), np.float16)).shape == (2, 0)
    assert run("Compress", normal(2, 3), np.array([False]), axis=1).shape == (2, 0)
    assert [y.shape for y in run("Unique", normal(0), outputs=4)] == [(0,)] * 4


def test_unique_strings_in_order_of_appearance():
    assert_matches_ort("Unique", np.array(["b", "a", "b", "", "a"], object), outputs=4, sorted=0)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("ReduceSum", [normal(2), np.int64([1])], {}, "axis 1 is out of range"),
        ("CumSum", [normal(2), np.int64(-2)], {}, "axis -2 is out of range"),
        ("ArgMax", [normal(0, 2)], {}, "no element"),
        ("TopK", [normal(2), np.int64([3])], {"outputs": 2}, "k must be from 0 to 2, got 3"),
    ],
)
def test_bad_axes_are_named(op, inputs, options, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **options)
