import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from support import assert_same
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument


def test_layer_norm_is_accurate_far_from_zero():
    y = run("LayerNormalization", np.float32([40000, 40001, 40002, 40003]), np.ones(4, np.float32))
    np.testing.assert_allclose(y, [-1.34164, -0.44721, 0.44721, 1.34164], atol=1e-5)


def test_half_rms_norm_does_not_overflow():
    y = run("RMSNormalization", np.full((1, 768), 20000, np.float16), np.ones(768, np.float16), opset=23)
    assert y.tolist() == [[1] * 768]


@pytest.mark.parametrize("scale", [(4,), (3, 1), (2, 1, 4), ()])
def test_layer_norm_broadcasts_its_scale(scale):
    x, scale, bias = normal(2, 3, 4), normal(*scale), normal(3, 4)
    mean, inverse = x.mean((1, 2), keepdims=True), (x.var((1, 2), keepdims=True) + np.float32(1e-5)) ** -0.5
    expected = [(x - mean) * inverse * scale + bias, mean, inverse]
    assert_same(run("LayerNormalization", x, scale, bias, axis=1, outputs=3), expected)


@pytest.mark.parametrize(("parameters", "attributes"), [((3,), {}), ((3, 4), {"spatial": 0})])
def test_old_batch_norm(parameters, attributes):
    p = normal(4, *parameters)
    assert_matches_ort("BatchNormalization", normal(2, 3, 4), p[0], p[1], p[2], p[3] ** 2, opset=7, **attributes)


def test_group_norm_18_has_parameters_for_each_group():
    x, scale, bias = normal(2, 6, 5), np.float32([2, 3]), np.float32([1, -1])
    groups = x.reshape(2, 2, -1)
    y = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + np.float32(1e-5))
    expected = (y * scale[:, None] + bias[:, None]).reshape(x.shape)
    assert_same(run("GroupNormalization", x, scale, bias, num_groups=2, opset=18), expected)


@pytest.mark.parametrize("opset", [7, 11, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": 1}])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_flattens_before_opset_13(op, attributes, opset):
    assert_matches_ort(op, normal(2, 3, 4), opset=opset, **attributes)


def test_softmax_of_extremes():
    x = np.float32([[1e30, -np.inf], [np.nan, 0], [0, np.nan]])
    assert_same(run("Softmax", x), np.float32([[1, 0], [np.nan, np.nan], [np.nan, np.nan]]))


@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 3, 0)])
@pytest.mark.parametrize(
    ("op", "parameters"), [("Softmax", 0), ("InstanceNormalization", 2), ("BatchNormalization", 4)]
)
def test_empty_input_gives_empty_output(op, parameters, shape):
    assert run(op, normal(*shape), *[normal(3)] * parameters).shape == shape


X = normal(2, 6, 4)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Softmax", [X], {"axis": 3}, "axis 3 is out of range"),
        ("Softmax", [np.int32([1])], {}, "must be float32"),
        ("LayerNormalization", [X, normal(6)], {}, "scale must broadcast"),
        ("BatchNormalization", [X, *[normal(6)] * 3, normal(4)], {}, r"variance must have the shape \[6\]"),
        ("GroupNormalization", [X, normal(6), normal(6)], {"num_groups": 4}, "4 equal parts, got 6"),
        ("LRN", [X], {"size": 0}, "size must be positive"),
        ("NegativeLogLikelihoodLoss", [normal(1, 3), np.int64([3])], {}, "between 0 and 2, got 3"),
    ],
)
def test_bad_norms_are_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **attributes)
