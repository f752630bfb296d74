import ml_dtypes
import numpy as np
import pytest
from one_node import assert_matches_ort, normal, run

from support import assert_same
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument


@pytest.mark.parametrize(
    ("a", "b"), [((3,), (3,)), ((2, 1, 4, 3), (5, 3, 2)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((5, 300), (300, 37))]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_matmul_follows_numpy(a, b, dtype):
    a, b = (10 * normal(*a)).astype(dtype), (10 * normal(*b)).astype(dtype)
    assert_same(run("MatMul", a, b), np.asarray(a @ b))


def test_matmul_over_nothing_gives_zeros():
    assert_same(run("MatMul", normal(16, 0), normal(0, 16)), np.zeros((16, 16), np.float32))


def test_matmul_keeps_nan_times_zero():
    assert np.isnan(run("MatMul", np.float32([[0, 1]]), np.float32([[np.nan], [1]]))).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_matmul_sums_in_float32(dtype):
    assert run("MatMul", np.ones((1, 4096), dtype), np.ones((4096, 1), dtype)).tolist() == [[4096]]


@pytest.mark.parametrize("c", [(), (5,), (4, 1), (4, 5)])
def test_gemm_broadcasts_c(c):
    assert_matches_ort("Gemm", normal(3, 4), normal(5, 3), normal(*c), opset=7, transA=1, transB=1, alpha=0.5, beta=2.0)


def test_gemm_ignores_c_when_beta_is_zero():
    assert run("Gemm", np.float32([[2]]), np.float32([[3]]), np.float32([np.nan]), beta=0.0).tolist() == [[6]]


def test_integer_gemm_is_exact():
    big = 2**60 + 1
    assert run("Gemm", np.int64([[big]]), np.int64([[1]]), np.int64([2]), alpha=2.0).tolist() == [[2 * big + 2]]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk,bkl->bil", [(2, 3, 4), (2, 4, 5), (2, 5, 2)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij->ji", [(3, 3, 2)]),
        ("ii", [(4, 4)]),
        ("aB", [(2, 3)]),
        ("ij,ij->j", [(1, 3), (4, 3)]),
        ("i, j -> ", [(3,), (4,)]),
        (",i->i", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
        ("a...b,b->...a", [(2, 3, 4, 5), (5,)]),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_einsum_follows_numpy(equation, shapes, dtype):
    inputs = [np.asarray(9 * normal(*shape)).astype(dtype) for shape in shapes]
    assert_same(run("Einsum", *inputs, equation=equation), np.asarray(np.einsum(equation, *inputs)))


def test_det_pivots():
    x = normal(3, 5, 5, dtype=np.float64)
    x[:, 0, 0] = 0
    assert_same(run("Det", x), np.linalg.det(x))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MatMul", [normal(2, 3), normal(4, 2)], {}, "inner sizes 3 and 4"),
        ("MatMul", [normal(2, 3), normal(3, 2, dtype=np.float64)], {}, "float32.*float64"),
        ("MatMul", [normal(), normal(1)], {}, "rank 1 or more"),
        ("Gemm", [normal(2, 3), normal(3, 4), normal(3)], {}, r"C must broadcast to \[2,4\]"),
        ("Einsum", [normal(2, 3)], {"equation": "ijk"}, "does not fit"),
        ("Einsum", [normal(2, 3)], {"equation": "ij,k"}, "more terms"),
        ("Einsum", [normal(2, 3)], {"equation": "ij->k"}, "belong to an input"),
        ("Einsum", [normal(2, 3)], {"equation": "ii"}, "diagonal"),
        ("Det", [normal(2, 3)], {}, "square"),
    ],
)
def test_bad_products_are_refused(op, inputs, attributes, message):
    with pytest.raises(InvalidArgument, match=message):
        run(op, *inputs, **attributes)
