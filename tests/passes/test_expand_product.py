import numpy as np
import pytest
from rewriting import cases, op, optimised, tensor, weights

rows = tensor("n", 6)
heads = tensor("b", 3, "s", 6)


@pytest.mark.parametrize(
    "case",
    **cases(
        alpha=op.Gemm(rows, weights(6, 5), weights(5), alpha=2.0),
        beta=op.Gemm(rows, weights(5, 6), tensor("n", 1), beta=-2.0, transB=1),
        ignored_nan=op.Gemm(rows, tensor(6, 5), np.nan, beta=0.0),
        transposed=op.Gemm(tensor(6, "n"), tensor(6, 5), transA=1),
        scores=op.Einsum(heads, tensor("b", 3, "t", 6), equation="bhid, bhjd -> bhij"),
        masks=op.Einsum(tensor("b", 4, 6), tensor("b", 6, "h", "w"), equation="bqc,bchw->bqhw"),
        broadcast_batch=op.Einsum(heads, tensor(1, 6, 2), equation="bhsd,bdk->khsb"),
        row_by_row=op.Einsum(rows, tensor("n", 6), equation="nd,nd->n"),
        dot=op.Einsum(tensor(6), tensor(6), equation="d,d->"),
    ),
)
def test_becomes_a_matrix_product(case):
    left = set(optimised(case))
    assert left & {"MatMul", "FusedMatMul"}
    assert not left & {"Gemm", "Einsum"}


@pytest.mark.parametrize(
    "case",
    **cases(
        two_sums=op.Einsum(tensor(4, 6), tensor(4, 6), equation="ab,ab->"),
        own_sum=op.Einsum(tensor(4, 6), tensor(6, 5), equation="ab,bc->c"),
        no_sum=op.Einsum(tensor(4), tensor(6), equation="a,b->ab"),
        diagonal=op.Einsum(tensor(6, 6), tensor(6, 5), equation="aa,ab->b"),
        ellipsis=op.Einsum(heads, tensor(6, 5), equation="...d,dk->...k"),
        implicit=op.Einsum(rows, tensor(6, 5), equation="nd,dk"),
        broadcast_depth=op.Einsum(rows, tensor(1, 5), equation="nd,dk->nk"),
        three_factors=op.Einsum(rows, tensor(6, 5), tensor(5), equation="nd,dk,k->nk"),
    ),
)
def test_other_equations_stay(case):
    assert optimised(case) == ["Einsum"]
