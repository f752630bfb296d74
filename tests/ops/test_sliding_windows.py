import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from support import assert_same
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 4, 40), (6, 2, 3), {"group": 2, "dilations": [2], "pads": [5, 0]}),
        ((1, 3, 7, 8), (6, 1, 2, 3), {"group": 3, "strides": [2, 3], "auto_pad": "SAME_LOWER"}),
        ((1, 130, 5, 5), (2, 130, 4, 4), {"auto_pad": "SAME_UPPER"}),
        ((1, 2, 4, 5, 6), (3, 2, 2, 3, 1), {"strides": [1, 2, 2], "pads": [1, 0, 2, 0, 1, 2]}),
        ((1, 2, 3, 4, 3, 4), (2, 2, 2, 2, 2, 2), {"auto_pad": "VALID"}),
        ((0, 2, 4, 4), (3, 2, 3, 3), {}),
    ],
)
def test_conv(x, w, attributes):
    assert_matches_ort("Conv", normal(*x), normal(*w), normal(w[0]), opset=7, **attributes)


def test_conv_of_no_channels_gives_the_bias():
    assert run("Conv", normal(1, 0, 3), normal(2, 0, 2), np.float32([1, 2])).tolist() == [[[1, 1], [2, 2]]]


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3], "pads": [1, 0, 0, 2], "output_padding": [1, 2]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "output_shape": [8, 9]},
        {"dilations": [2, 1]},
    ],
)
def test_conv_transpose(attributes):
    assert_matches_ort("ConvTranspose", normal(2, 4, 4, 5), normal(4, 3, 3, 2), normal(6), group=2, **attributes)


def test_deform_conv_without_offsets_is_conv():
    x, w = normal(2, 4, 4, 5, 3), normal(6, 2, 2, 3, 1)
    attributes = {"group": 2, "pads": [1, 0, 0, 0, 1, 0]}
    expected = run("Conv", x, w, **attributes)
    offsets = np.zeros((2, 2 * 6 * 3, *expected.shape[2:]), np.float32)
    assert_same(run("DeformConv", x, w, offsets, offset_group=2, **attributes), expected)


POOLS = [
    {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 0]},
    {"kernel_shape": [2, 2], "strides": [3, 3], "pads": [0, 1, 1, 1], "ceil_mode": 1},
    {"kernel_shape": [7, 2], "strides": [7, 2]},
    {"kernel_shape": [2, 3], "dilations": [2, 2]},
    {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
]


@pytest.mark.parametrize("attributes", POOLS)
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pools(op, attributes):
    assert_matches_ort(op, normal(2, 3, 6, 7), **attributes)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_indices(storage_order):
    assert_matches_ort("MaxPool", normal(2, 2, 3, 4, 5), outputs=2, kernel_shape=[2, 2, 2], storage_order=storage_order)


def test_max_pool_keeps_nan_and_minus_infinity():
    x = np.float32([[[np.nan, 1, 1, np.nan, -np.inf, -np.inf]]])
    assert_same(run("MaxPool", x, kernel_shape=[2], strides=[2]), np.float32([[[np.nan, np.nan, -np.inf]]]))


def test_average_pool_does_not_count_what_ceil_mode_adds():
    x = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    y = run("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1)
    np.testing.assert_allclose(y[0, 0, -1], [4.5, 7.5, 4], rtol=1e-6)


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
def test_global_pools(op):
    assert_matches_ort(op, normal(2, 3, 4, 5, 2))


X, W = normal(1, 4, 5, 5), normal(2, 4, 3, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Conv", [X, normal(2, 3, 3, 3)], {}, "must have 3 channels"),
        ("Conv", [X, normal(2, 4, 3)], {}, "rank 4"),
        ("Conv", [X, normal(2, 4, 7, 7)], {}, "too small"),
        ("Conv", [X, normal(2, 4, 0, 3)], {}, "kernel's shape"),
        ("Conv", [X, W, normal(3)], {}, r"bias must have the shape \[2\]"),
        ("Conv", [X, W], {"group": 0}, "0 equal parts"),
        ("Conv", [X, W], {"kernel_shape": [2, 2]}, "kernel_shape"),
        ("Conv", [X, W], {"strides": [0, 1]}, "strides must be between"),
        ("Conv", [X, W], {"dilations": [2**62, 1]}, "dilations must be between"),
        ("Conv", [X, W], {"pads": [1, 1]}, "pads must have 4 values"),
        ("Conv", [X, W], {"auto_pad": "SAME"}, "auto_pad must be one of"),
        ("ConvTranspose", [X, W], {}, "must have 2 channels"),
        ("MaxPool", [X], {"kernel_shape": [2]}, "must have 2 values"),
        ("AveragePool", [X], {"kernel_shape": [2, 2], "pads": [2, 0, 0, 0]}, "smaller than the window"),
        ("MaxUnpool", [normal(1, 1, 1), np.int64([[[2]]])], {"kernel_shape": [2]}, "between 0 and 1, got 2"),
        ("Col2Im", [normal(1, 4, 5), np.int64([3, 3]), np.int64([2, 2])], {}, r"\[1,4,4\]"),
    ],
)
def test_bad_windows_are_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **attributes)
