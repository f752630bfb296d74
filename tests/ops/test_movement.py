import itertools

import numpy as np
import pytest
from one_node import assert_matches_ort, model_and_feed, normal, run

from support import assert_same, run_in_ort, session
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

HUGE = np.iinfo(np.int64).max


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize("dtype", [np.bool_, np.float16, np.int32, np.float64, np.complex128, object])
def test_every_element_size_moves(dtype):
    x = np.arange(12).reshape(3, 4)
    x = x.astype(str).astype(object) if dtype is object else (x % 5).astype(dtype)
    assert_same(run("Transpose", x), x.T)
    assert_same(run("Concat", x, x[:, :1], axis=1), np.concatenate([x, x[:, :1]], 1))
    assert_same(run("Gather", x, ints(-1, 0), axis=1), x[:, [-1, 0]])
    assert_same(run("Tile", x, ints(2, 3)), np.tile(x, (2, 3)))
    assert_same(run("Expand", x, ints(2, 1, 1)), np.stack([x, x]))
    assert_same(run("Pad", x, ints(1, 0, 0, 2), mode="edge"), np.pad(x, ((1, 0), (0, 2)), "edge"))


def test_slice_clamps_as_onnx_runtime_does():
    bounds = [-HUGE - 1, -7, -1, 0, 2, 9]
    model, feed = model_and_feed("Slice", [normal(5), *[ints(0)] * 4])
    loaded = session(model)
    for start, end, step in itertools.product([*bounds, HUGE], bounds, [1, 3, -1, -2]):
        feed |= {"x1": ints(start), "x2": ints(end), "x4": ints(step)}
        assert_same(loaded.run(None, feed)[0], run_in_ort(model, feed), where=f"{start}:{end}:{step}")


@pytest.mark.parametrize("step", [HUGE, -HUGE - 1])
def test_slice_with_a_huge_step_takes_one_row(step):
    x = normal(4, 300)
    assert_same(run("Slice", x, ints(2), ints(step), ints(0), ints(step)), x[2:3])


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_may_crop_and_may_exceed_the_axis(mode):
    x = normal(3, 5)
    assert_same(run("Pad", x, ints(7, -1, 0, 9), mode=mode), np.pad(x[:, 1:], ((7, 0), (0, 9)), mode))


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Slice", [normal(4, 5)], {"opset": 9, "starts": [1, -3], "ends": [100, -1]}),
        ("Squeeze", [normal(1, 3, 1)], {"opset": 11, "axes": [-1]}),
        ("Squeeze", [normal(1, 3, 1)], {"opset": 11}),
        ("Unsqueeze", [normal(3)], {"opset": 11, "axes": [2, 0]}),
        ("Split", [normal(2, 5)], {"opset": 11, "outputs": 2, "axis": 1, "split": [4, 1]}),
        ("Pad", [normal(2, 3)], {"opset": 10, "pads": [1, 0, 0, 2], "value": 1.5}),
        ("Scatter", [normal(2, 3), ints(2, 0)[None], normal(1, 2)], {"opset": 9, "axis": 1}),
        ("OneHot", [ints(-1, 2), np.int64(3), np.float32([0, 1])], {"opset": 11}),
    ],
)
def test_old_opsets(op, inputs, options):
    assert_matches_ort(op, *inputs, **options)


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Concat", [normal(2, 0), normal(2, 3)], {"axis": 1}),
        ("Gather", [normal(3, 2), ints()], {}),
        ("Gather", [normal(3), np.int32(-2)], {}),
        ("GatherND", [normal(3, 2), np.zeros((0, 1), np.int64)], {}),
        ("ScatterND", [normal(3, 2), np.zeros((0, 1), np.int64), normal(0, 2)], {}),
        ("Reshape", [normal(1, 1), ints()], {}),
        ("Reshape", [normal(0, 6), ints(-1, 3)], {}),
        ("Reshape", [normal(0, 2, 3), ints(0, -1)], {"allowzero": 1}),
        ("Flatten", [normal(2, 0, 3)], {"axis": 3}),
        ("Transpose", [normal()], {}),
        ("Expand", [normal(1, 3), ints(0, 1)], {}),
        ("Tile", [normal(2, 3), ints(0, 2)], {}),
        ("Pad", [normal(0, 2), ints(1, 1, 1, 0)], {}),
        ("Split", [normal(4), ints(0, 4, 0)], {"outputs": 3}),
        ("ConstantOfShape", [ints()], {}),
        ("Range", [np.int64(3), np.int64(3), np.int64(1)], {}),
        ("Range", [np.float32(0), np.float32(0.3), np.float32(0.1)], {}),
        ("Trilu", [normal(2, 3), np.int64(-5)], {}),
        ("ReverseSequence", [normal(3, 2, 2), ints(1, 3)], {}),
    ],
)
def test_empty_tensors_and_scalars(op, inputs, options):
    assert_matches_ort(op, *inputs, **options)


def test_range_spans_all_of_int64():
    assert run("Range", np.int64(-HUGE), np.int64(HUGE), np.int64(HUGE)).tolist() == [-HUGE, 0]


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Gather", [normal(3), ints(3)], {}, "index 3 is out of range for size 3"),
        ("Gather", [normal(0), ints(0, 0)], {}, "out of range"),
        ("GatherElements", [normal(3), ints(-4)], {}, "out of range"),
        ("GatherElements", [normal(2, 2), np.zeros((2, 3), np.int64)], {}, "must fit in the data"),
        ("GatherND", [normal(2, 2), ints(0, 2)], {}, "out of range"),
        ("GatherND", [normal(2), ints(0, 0)], {}, "more axes"),
        ("ScatterND", [normal(2), ints(2)[None], normal(1)], {}, "out of range"),
        ("ScatterND", [normal(2, 3), ints(1)[None], normal(1, 2)], {}, "updates must have the shape"),
        ("ScatterElements", [normal(2), ints(HUGE), normal(1)], {"reduction": "add"}, "out of range"),
        ("TensorScatter", [normal(1, 4, 2), normal(1, 2, 2), ints(3)], {"opset": 24}, "do not fit"),
        ("ReverseSequence", [normal(3, 1), ints(4)], {}, "from 0 to 3, got 4"),
        ("Reshape", [normal(6), ints(4, -1)], {}, "cannot be reshaped"),
        ("Reshape", [normal(0, 6), ints(0, -1)], {}, "could be any size"),
        ("Reshape", [normal(6), ints(-1, -1)], {}, "one -1"),
        ("Reshape", [normal(6), ints(2**40, 2**40)], {}, "overflows"),
        ("Transpose", [normal(2, 3)], {"perm": [0, 0]}, "given twice"),
        ("Squeeze", [normal(2, 3), ints(0)], {}, "must have size 1"),
        ("Slice", [normal(3), ints(0), ints(1), ints(0), ints(0)], {}, "step must not be 0"),
        ("Split", [normal(5), ints(2, 2)], {"outputs": 2}, "cannot be split"),
        ("Split", [normal(5), ints(6, -1)], {"outputs": 2}, "must not be negative"),
        ("Concat", [normal(2, 3), normal(3, 3)], {"axis": 1}, "may differ"),
        ("Expand", [normal(1), ints(-1)], {}, "must not be negative"),
        ("Tile", [normal(4), ints(HUGE)], {}, "overflows"),
        ("Pad", [normal(2), ints(-3, 0)], {}, "must not be negative"),
        ("Pad", [normal(0), ints(1, 0)], {"mode": "edge"}, "empty axis"),
        ("Range", [np.float32(0), np.float32(np.inf), np.float32(1)], {}, "has no end"),
        ("DepthToSpace", [normal(1, 3, 2, 2)], {"blocksize": 2}, "channels"),
    ],
)
def test_bad_indices_and_sizes_are_named(op, inputs, options, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **options)
