import numpy as np
import pytest
from rewriting import cases, op, optimise, optimised, tensor, to_model, weights

from support import session

x = tensor("n", 4, "h", "w")
VARIANCE = np.abs(weights(4)) + 0.1


def conv(value=x, kernel=3, bias=True, **attributes):
    attributes = attributes or {"pads": [kernel // 2] * 4}
    return op.Conv(value, weights(4, 4, kernel, kernel), *[weights(4)] * bias, **attributes)


def batch_norm(value, mean=None):
    mean = weights(8)[:4] if mean is None else mean
    return op.BatchNormalization(value, weights(5)[:4], weights(6)[:4], mean, VARIANCE, epsilon=0.01)


@pytest.mark.parametrize(
    "case",
    **cases(
        batch_norm=batch_norm(conv()),
        batch_norm_without_bias=batch_norm(conv(bias=False)),
        batch_norm_grouped=batch_norm(op.Conv(x, weights(4, 1, 3, 3), group=4)),
        batch_norm_1d=batch_norm(op.Conv(tensor("n", 2, "w"), weights(4, 2, 3))),
        scale_and_shift=weights(1, 4, 1, 1) * conv() + weights(4, 1, 1),
        scalars=(conv(bias=False) - 2) / 3,
        pad=conv(op.Pad(x, [0, 0, 1, 2, 0, 0, 3, 0])),
        pad_before_valid=conv(op.Pad(x, [0, 0, 1, 0, 0, 0, 0, 1], 0), auto_pad="VALID", strides=[2, 2]),
    ),
)
def test_folds_into_conv(case):
    assert optimised(case) == ["Conv"]


def test_pad_in_every_form_folds():
    assert optimised(conv(op.Pad(x, pads=[0, 0, 1, 2, 0, 0, 3, 0])), opset=10) == ["Conv"]
    assert optimised(conv(op.Pad(x, [1, 2], None, [-1])), opset=18) == ["Conv"]


@pytest.mark.parametrize(
    "case",
    **cases(
        mean_is_an_input=batch_norm(conv(), mean=tensor(4)),
        scale_along_width=conv(tensor("n", 4, "h", 4)) * weights(4),
        scale_of_higher_rank=conv() * weights(1, 1, 4, 1, 1),
        constant_minus_conv=weights(4, 1, 1) - conv(),
        division_by_zero=conv() / 0,
        pad_with_ones=conv(op.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], 1)),
        reflecting_pad=conv(op.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect")),
        cropping_pad=conv(op.Pad(x, [0, 0, -1, 0, 0, 0, 0, 0])),
        pad_of_channels=conv(op.Pad(tensor("n", 3, "h", "w"), [0, 1, 0, 0, 0, 0, 0, 0])),
        pad_before_same=conv(op.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1]), auto_pad="SAME_UPPER"),
    ),
)
def test_near_miss_does_not_fold(case):
    assert len(optimised(case)) == 2


def test_conv_with_another_reader_is_not_changed():
    y = conv()
    assert optimised(batch_norm(y), op.Relu(y)) == ["Conv", "BatchNormalization", "Relu"]


def test_weights_that_two_convs_share_stay_right_for_both():
    w = weights(4, 4, 1, 1)
    assert optimised(batch_norm(op.Conv(x, w)), op.Conv(x, w, strides=[2, 2])) == ["Conv", "Conv"]


def silu(value):
    return value * op.Sigmoid(value)


@pytest.mark.parametrize(
    "case",
    **cases(
        relu=op.Relu(conv()),
        relu6=op.Clip(conv(bias=False), 0, 6),
        leaky=op.LeakyRelu(conv(), alpha=0.1),
        silu=silu(batch_norm(conv())),
        residual=x + conv(),
        residual_then_relu=op.Relu(conv() + x),
        silu_then_residual=x + silu(conv()),
        sum=op.Sum(conv(), x),
    ),
)
def test_epilogue_fuses(case):
    assert optimised(case) == ["FusedConv"]


@pytest.mark.parametrize(
    ("case", "expected"),
    **cases(
        second_activation=(op.Tanh(op.Relu(conv())), ["FusedConv", "Tanh"]),
        second_residual=(conv() + x + x, ["FusedConv", "Add"]),
        activation_on_both_sides=(op.Tanh(op.Relu(conv()) + x), ["FusedConv", "Tanh"]),
        broadcast=(conv() + tensor("n", 4, 1, 1), ["Conv", "Add"]),
        bound_is_an_input=(op.Clip(conv(), tensor()), ["Conv", "Clip"]),
    ),
)
def test_epilogue_stops(case, expected):
    assert optimised(case) == expected


@pytest.mark.parametrize("sizes", [{"other": 1}, {"n": 1}])
def test_residual_that_turns_out_to_broadcast(sizes):
    assert optimised(op.Relu(conv() + tensor("other", 4, "h", "w")), sizes=sizes) == ["FusedConv"]


@pytest.mark.parametrize("swapped", [False, True])
def test_later_side_takes_the_sum(swapped):
    model = to_model(conv(kernel=1, name="early") + conv(kernel=1, name="late", strides=[1, 1]))
    if swapped:
        model.graph.node[2].input.reverse()
    early, late = optimise(model)[1].graph.node
    assert (early.name, early.op_type, late.name) == ("early", "Conv", "late")


def test_report_names_the_nodes_that_were_folded():
    model = to_model(op.Add(op.Mul(conv(name="conv"), 2, name="scale"), 3, name="shift"))
    [node] = session(model).report()["nodes"]
    assert (node["name"], node["sources"]) == ("conv", ["conv", "scale", "shift"])
