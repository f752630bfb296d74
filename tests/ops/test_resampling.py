import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument

IMAGE = normal(1, 2, 10, 7)
MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
FILTERS = [
    *({"nearest_mode": mode} for mode in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "linear", "antialias": 1},
]


@pytest.mark.parametrize("attributes", FILTERS)
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_resize(mapping, attributes):
    attributes = attributes | {"coordinate_transformation_mode": mapping}
    assert_matches_ort("Resize", IMAGE, None, np.float32([1, 1, 0.7, 2.5]), **attributes)
    assert_matches_ort("Resize", IMAGE, None, None, np.int64([1, 2, 26, 3]), **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_forms_of_resize(mode):
    assert_matches_ort("Upsample", IMAGE, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5])
    assert_matches_ort("Upsample", IMAGE, np.float32([1, 1, 3, 1.5]), opset=9, mode=mode)
    assert_matches_ort("Resize", IMAGE, np.float32([1, 1, 0.6, 1.5]), opset=10, mode=mode)
    assert_matches_ort("Resize", IMAGE, normal(0), normal(0), np.int64([1, 2, 4, 9]), opset=11, mode=mode)


@pytest.mark.parametrize("x", [np.array(["a", "b"], object), np.int64([2**62 + 1, 3]), np.array([True, False])])
def test_nearest_resize_copies_any_type(x):
    assert run("Resize", x, None, np.float32([2])).tolist() == x.repeat(2).tolist()


def test_integer_resize_saturates():
    y = run("Resize", np.uint8([0, 0, 255, 255]), None, np.float32([2]), mode="cubic")
    assert y[:3].tolist() == [0] * 3 and y[5:].tolist() == [255] * 3


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_matches_ort("GridSample", normal(2, 3, 4, 5), 2 * normal(2, 6, 7, 2), opset=16, **attributes)


@pytest.mark.parametrize(("padding_mode", "expected"), [("zeros", [0, 0, 0]), ("border", [2, 1, 2])])
def test_grid_sample_far_outside(padding_mode, expected):
    grid = np.float32([[[np.inf], [-np.inf], [1e30]]])
    assert run("GridSample", np.float32([[[1, 2]]]), grid, padding_mode=padding_mode).tolist() == [[expected]]


BOXES = np.float32([[0, 0, 6, 9], [1.3, 2.2, 1.5, 7], [-6, -4, 20, 30]])


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("attributes", [{}, {"sampling_ratio": 2, "spatial_scale": 0.5}, {"mode": "max"}])
def test_roi_align(attributes, opset):
    inputs = [normal(2, 3, 10, 7), BOXES, np.int64([1, 0, 1])]
    assert_matches_ort("RoiAlign", *inputs, opset=opset, output_height=2, output_width=3, **attributes)


def test_max_roi_pool():
    rois = np.hstack([np.float32([[1], [0], [1]]), BOXES])
    assert_matches_ort("MaxRoiPool", normal(2, 3, 10, 7), rois, pooled_shape=[3, 4], spatial_scale=0.8)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize("count", [0, 60])
def test_non_max_suppression(count, center_point_box):
    limits = [np.int64([9]), np.float32([0.2]), np.float32([-0.5])]
    inputs = [np.abs(normal(2, count, 4)), normal(2, 3, count).round(1), *limits]
    assert_matches_ort("NonMaxSuppression", *inputs, center_point_box=center_point_box)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Resize", [IMAGE], {}, "one of scales and sizes"),
        ("Resize", [IMAGE, None, np.float32([2, 2])], {}, "scales must have 4 values"),
        ("Resize", [IMAGE, None, np.float32([1, 1, 1, np.nan])], {}, "must be positive"),
        ("Resize", [IMAGE, None, np.float32([1, 1, 1, 1e30])], {}, "out of range"),
        ("Resize", [IMAGE, None, None, np.int64([1, 1, 1, -1])], {}, "negative"),
        ("Resize", [normal(0), None, None, np.int64([2])], {}, "cannot be resized"),
        ("Resize", [IMAGE, None, np.float32([2, 2])], {"axes": [3, -1]}, "repeated"),
        ("Resize", [IMAGE, None, np.float32([1, 1, 2, 2])], {"mode": "area"}, "mode must be one of"),
        ("GridSample", [IMAGE, normal(1, 2, 2, 3)], {}, "grid must have the shape"),
        ("RoiAlign", [IMAGE, BOXES, np.int64([0, 1, 0])], {}, "batch index"),
        ("RoiAlign", [IMAGE, BOXES * np.float32(1e20), np.int64([0, 0, 0])], {}, "too large"),
        ("NonMaxSuppression", [normal(1, 3, 4), normal(1, 1, 2)], {}, "scores must have the shape"),
    ],
)
def test_bad_resampling_is_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **attributes)
