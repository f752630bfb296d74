import math

import numpy as np
import pytest
from rewriting import BASIC, cases, op, optimised, shape_from, size_of, tensor, weights

from support import assert_same, parse

x = tensor("b", "s", 6)
rows = tensor("n", 6)
W = weights(6, 6)
BIAS = weights(6)


def gelu(value):
    return value * (op.Erf(value / math.sqrt(2)) + 1) * 0.5


@pytest.mark.parametrize(
    "case",
    **cases(
        bias=x @ W + BIAS,
        bias_first=weights(1, 1, 6) + x @ W,
        vector=tensor(6) @ W + BIAS,
        one_column=x @ weights(6, 1) + weights(1),
        transposed_weights=x @ op.Transpose(weights(5, 6)),
        transposed_weights_and_bias=x @ op.Transpose(W, perm=[1, 0]) + BIAS,
        gemm=op.Gemm(rows, weights(5, 6), weights(5), transB=1),
        gemm_then_bias=op.Gemm(rows, W) + BIAS,
        gemm_ignores_scalar=op.Gemm(rows, W, np.nan, beta=0.0),
        gemm_ignores_row_then_bias=op.Gemm(rows, W, weights(1, 6), beta=0.0) + BIAS,
        relu_without_bias=op.Relu(x @ W),
        gelu=gelu(x @ W + BIAS),
        residual=x + (x @ W + BIAS),
        residual_then_tanh=op.Tanh(op.Gemm(rows, W, BIAS) + rows),
        gelu_then_residual=gelu(x @ W) + x,
    ),
)
def test_fuses(case):
    assert optimised(case, disabled="expand_product") == ["FusedMatMul"]


@pytest.mark.parametrize(
    "case",
    **cases(
        weights_are_an_input=x @ tensor(6, 6) + BIAS,
        batched_weights=tensor(2, "s", 6) @ weights(2, 6, 6) + BIAS,
        bias_for_each_row=tensor(6, 6) @ W + weights(6, 1),
        bias_of_higher_rank=rows @ W + weights(1, 1, 6),
        bias_wider_than_product=x @ weights(6, 1) + BIAS,
        gemm_alpha=op.Gemm(rows, W, BIAS, alpha=2.0),
        gemm_beta=op.Gemm(rows, W, BIAS, beta=2.0),
        gemm_ignores_an_input=op.Gemm(rows, W, tensor(6), beta=0.0),
        gemm_transposed_input=op.Gemm(tensor(6, "n"), W, BIAS, transA=1),
        gemm_column=op.Gemm(tensor(6, 6), W, weights(6, 1)),
        float64=tensor("n", 6, dtype=np.float64) @ W.astype(np.float64) + BIAS.astype(np.float64),
    ),
)
def test_near_miss_does_not_fuse(case):
    assert "FusedMatMul" not in optimised(case, disabled="expand_product")


def test_bias_does_not_move_before_an_activation():
    assert optimised(op.Relu(x @ W) + BIAS) == ["FusedMatMul", "Add"]


def test_product_that_is_an_output_stays():
    product = x @ W
    assert optimised(product + BIAS, product) == ["MatMul", "Add"]


def test_empty_product_is_its_bias():
    assert optimised(tensor(16, 0) @ weights(0, 16) + weights(16)) == ["FusedMatMul"]


def test_transposed_weights_fold_where_nothing_fuses():
    assert optimised(x @ op.Transpose(weights(5, 6)), level=BASIC) == ["MatMul"]


def flattened_gemm(value, *leading, allowzero=0, **attributes):
    product = op.Gemm(op.Reshape(value, [-1, 6]), W, BIAS, **attributes)
    return op.Reshape(product, shape_from(*leading, 6), allowzero=allowzero)


@pytest.mark.parametrize("transposed", [0, 1])
def test_epilogue_reaches_across_the_reshapes_around_gemm(transposed):
    y = flattened_gemm(x, size_of(x, 0), size_of(x, 1), allowzero=1, transB=transposed)
    assert optimised(gelu(y) + x) == ["FusedMatMul"]


def test_reshapes_that_do_not_undo_each_other_stay():
    y = flattened_gemm(x, size_of(x, 1), size_of(x, 0), allowzero=1)
    assert optimised(y).count("Reshape") == 2


@pytest.mark.parametrize("activation", [gelu, op.Relu])
@pytest.mark.parametrize("sizes", [{}, {"b": 0}])
def test_activation_moves_before_a_reshape_that_must_stay(activation, sizes):
    y = activation(flattened_gemm(x, size_of(x, 0), size_of(x, 1)))
    left = optimised(y, sizes=sizes)
    assert left.count("FusedMatMul") == 1 and left[-1] == "Reshape"


def test_reshapes_go_where_only_one_size_is_dynamic():
    single = tensor(1, "s", 6)
    assert optimised(flattened_gemm(single, 1, size_of(single, 1)) + single) == ["FusedMatMul"]


@pytest.mark.parametrize("shape", [(6,), (2, 6, 6), (2, 1, 6, 6)])
@pytest.mark.parametrize(("transposed", "beta"), [(0, 1.0), (0, 0.0), (1, 1.0)])
def test_gemm_takes_any_rank_from_opset_29(run_at_every_level, shape, transposed, beta):
    dims = ",".join(map(str, shape))
    model = parse(
        f"""(float[{dims}] a) => (float[{dims}] y) {{
            g = Gemm<transA={transposed}, transB=1, beta={beta}>(a, w, c)  y = Add(g, a)
        }}""",
        opset=29,
        w=W,
        c=BIAS,
    )
    a = weights(*shape)
    left = a.swapaxes(-1, -2) if transposed and a.ndim > 1 else a
    assert_same(run_at_every_level(model, a=a), left @ W.T + beta * BIAS + a)
