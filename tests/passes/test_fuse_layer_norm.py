import numpy as np
import pytest
from rewriting import cases, op, optimised, tensor, to_model, weights

x = tensor("b", "s", 8)
square = tensor("b", 8, 8)
SCALE = weights(8)
BIAS = weights(9)[:8]


def mean(value, axis=-1, **attributes):
    return op.ReduceMean(value, axes=[axis], **attributes)


def normalise(value=x, mean=mean, second_mean=None, power=2, epsilon=1e-2):
    centred = value - mean(value)
    return centred / op.Sqrt((second_mean or mean)(centred**power) + epsilon)


def with_two_subtractions():
    average = mean(x)
    return (x - average) / op.Sqrt(mean((x - average) ** 2) + 1e-5)


def as_tensorflow_writes_it():
    average = mean(x)
    centred = x - average
    gain = op.Reciprocal(op.Sqrt(mean(centred * centred) + 1e-3)) * SCALE
    return x * gain + (BIAS - average * gain)


@pytest.mark.parametrize(
    "case",
    **cases(
        bare=normalise(),
        scale=SCALE * normalise(),
        bias=normalise() + BIAS,
        scale_and_bias=normalise() * SCALE.reshape(1, 1, 8) + BIAS,
        positive_axis=normalise(mean=lambda value: mean(value, 2)),
        two_subtractions=with_two_subtractions(),
        tensorflow=as_tensorflow_writes_it(),
        rms_divided=x / op.Sqrt(mean(x * x) + 1e-2) * SCALE,
        rms_one_over=SCALE * (x * (1 / op.Sqrt(mean(op.Cast(x, to=1) ** 2) + 1e-6))),
        rms_reciprocal=op.Reciprocal(op.Sqrt(1e-6 + mean(x**2))) * x,
        rms_power=x * (mean(x**2) + 1e-6) ** -0.5,
    ),
)
def test_fuses(case):
    assert optimised(case) == ["LayerNorm"]


def test_axes_may_be_an_input():
    assert optimised(normalise(mean=lambda value: op.ReduceMean(value, [-1])), opset=18) == ["LayerNorm"]


@pytest.mark.parametrize(
    "case",
    **cases(
        other_axis=normalise(mean=lambda value: mean(value, 1)),
        variance_over_other_axis=normalise(second_mean=lambda value: mean(value, 1)),
        mean_over_other_axis=normalise(mean=lambda value: mean(value, 1), second_mean=mean),
        two_axes=normalise(mean=lambda value: op.ReduceMean(value, axes=[1, 2])),
        dropped_axis=normalise(tensor(8, 8), mean=lambda value: mean(value, keepdims=0)),
        fourth_power=normalise(power=4),
        epsilon_for_each_column=normalise(epsilon=np.abs(SCALE)),
        epsilon_of_higher_rank=normalise(epsilon=np.ones((1, 1, 1, 1), np.float32)),
        epsilon_outside_root=x / (op.Sqrt(mean(x**2)) + 1e-2),
        norm_of_another=tensor("b", "s", 8) / op.Sqrt(mean(x**2) + 1e-2),
    ),
)
def test_near_miss_does_not_fuse(case):
    assert "LayerNorm" not in optimised(case)


@pytest.mark.parametrize(
    "case",
    **cases(
        scale_for_each_row=normalise(square) * weights(8, 1),
        scale_of_higher_rank=normalise() * weights(1, 1, 1, 8),
        scale_after_bias=(normalise() + BIAS) * SCALE,
    ),
)
def test_other_scale_stays_outside(case):
    assert optimised(case) == ["LayerNorm", "Mul"]


def test_standard_operator_is_left_alone():
    assert optimised(op.LayerNormalization(x, SCALE, BIAS)) == ["LayerNormalization"]


def test_large_mean_loses_no_precision(run_at_every_level):
    model = to_model(normalise(tensor(1, 4), epsilon=1e-5))
    y = run_at_every_level(model, {model.graph.input[0].name: np.float32([[40000, 40001, 40002, 40003]])})
    np.testing.assert_allclose(y, [[-1.34164, -0.44721, 0.44721, 1.34164]], atol=1e-4)
