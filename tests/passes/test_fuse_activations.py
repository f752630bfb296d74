import math

import numpy as np
import pytest
from rewriting import cases, op, optimised, tensor, weights

x = tensor("n", "m")
other = tensor("n", "m")
SQRT2 = math.sqrt(2)
SLOPE = math.sqrt(2 / math.pi)


def erf_gate(divisor=SQRT2, one=1):
    return op.Erf(x / divisor) + one


def tanh_gelu(argument):
    return 0.5 * x * (1 + op.Tanh(argument))


def relu6(value, high=6):
    return op.Clip(value, 0, high)


ACTIVATIONS = cases(
    silu=x * op.Sigmoid(x),
    silu_swapped=op.Sigmoid(x) * x,
    quick_gelu=x * op.Sigmoid(1.702 * x),
    gelu_half_last=x * erf_gate() * 0.5,
    gelu_half_first=x * 0.5 * erf_gate(),
    gelu_half_of_gate=x * (0.5 * erf_gate()),
    gelu_divided=erf_gate() * x / 2,
    gelu_multiplied=0.5 * x * (1 + op.Erf(0.707107 * x)),
    gelu_distributed=x * (0.5 + 0.5 * op.Erf(x / SQRT2)),
    gelu_complement=0.5 * x * (1 - op.Erf(x * -(0.5**0.5))),
    gelu_tanh_pow=tanh_gelu(SLOPE * (x + 0.044715 * x**3)),
    gelu_tanh_products=tanh_gelu((0.044715 * (x * (x * x)) + x) * SLOPE),
    gelu_tanh_factored=tanh_gelu(x * 0.7978845608 * (1 + 0.044715 * x * x)),
    gelu_tanh_expanded=tanh_gelu(x * (0.797885 + 0.0356774 * x * x)),
    hard_swish=x * op.HardSigmoid(x, alpha=1 / 6),
    hard_swish_default_slope=op.HardSigmoid(x) * x,
    hard_swish_relu6=x * relu6(x + 3) / 6,
    hard_swish_gate_first=x * (relu6(3 + x) * (1 / 6)),
    hard_sigmoid_relu6=relu6(x + 3) / 6,
)


@pytest.mark.parametrize("case", **ACTIVATIONS)
def test_activation_fuses(case):
    assert optimised(case) == ["Activation"]


@pytest.mark.parametrize(
    "case",
    **cases(
        gate_of_another=x * op.Sigmoid(other),
        factor_of_higher_rank=x * op.Sigmoid(np.full((1, 1, 1), 2, np.float32) * x),
        factor_for_each_row=x * op.Sigmoid(tensor("n", 1) * x),
        divisor_off=x * erf_gate(divisor=1.414) * 0.5,
        one_off=x * erf_gate(one=1.000001) * 0.5,
        one_of_higher_rank=x * erf_gate(one=np.ones((1, 1, 1), np.float32)) * 0.5,
        half_missing=x * erf_gate(),
        gelu_of_another=other * erf_gate() * 0.5,
        square_for_cube=tanh_gelu(SLOPE * (x + 0.044715 * x**2)),
        cubic_off=tanh_gelu(SLOPE * (x + 0.0447 * x**3)),
        relu5=x * relu6(x + 3, high=5) / 6,
        shift_off=x * relu6(x + 2) / 6,
    ),
)
def test_near_miss_is_no_activation(case):
    left = optimised(case, disabled="fuse_elementwise")
    assert "Activation" not in left


def test_intermediate_that_is_an_output_stays():
    gate = op.Sigmoid(x)
    assert optimised(x * gate, gate) == ["Sigmoid", "Mul"]


def test_only_float32_is_fused():
    wide = tensor("n", 3, dtype=np.float64)
    assert optimised(wide * op.Sigmoid(wide)) == ["Sigmoid", "Mul"]


def test_activation_of_a_product_fuses():
    product = x * other
    gelu = product * (op.Erf(product / SQRT2) + 1) * 0.5
    assert optimised(gelu, disabled="fuse_elementwise") == ["Mul", "Activation"]


def test_chain_becomes_one_loop():
    y = op.Tanh(op.Abs(tensor("n", 6) * weights(6) - 1) ** 2) / op.Exp(tensor("n", 6))
    assert optimised(y) == ["Elementwise"]


def test_chain_takes_in_a_fused_activation():
    assert optimised(x * op.Sigmoid(x) * other) == ["Elementwise"]


def test_chain_may_read_its_intermediate_twice():
    shifted = x - other
    assert optimised(op.Exp(shifted) * shifted) == ["Elementwise"]


def test_chain_leaves_out_what_is_broadcast():
    assert optimised(op.Relu(x * op.Exp(tensor("n", 1)))) == ["Exp", "Elementwise"]


def test_chain_leaves_out_what_another_node_reads():
    shared = op.Exp(x)
    assert optimised(op.Relu(shared - 2), op.Softmax(shared)) == ["Exp", "Elementwise", "Softmax"]


def test_long_chain_is_cut_into_pieces():
    y = x
    for _ in range(20):
        y = op.Tanh(y + other)
    assert optimised(y) == ["Elementwise"] * 3
