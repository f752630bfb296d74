import numpy as np
import pytest
from rewriting import BASIC, cases, op, operators_left, optimised, shape_from, size_of, tensor, to_model, weights

import tenspeed
from support import parse, session

x = tensor("b", "s", 12)


def test_constant_expression_folds():
    assert optimised(x + op.Sqrt(op.Abs(op.Reshape(op.Transpose(weights(3, 4)), [-1]))), level=BASIC) == ["Add"]


def test_constant_output_folds():
    assert optimised(op.Neg(weights(5)), op.Relu(x), level=BASIC) == ["Relu"]


def test_dequantised_weights_stay_quantised():
    w = op.DequantizeLinear(np.arange(12, dtype=np.int8), 0.5)
    assert optimised(x + w, level=BASIC) == ["DequantizeLinear", "Add"]


def test_small_constant_is_not_blown_up():
    assert optimised(op.Expand(weights(1), [1024, 1024]), level=BASIC) == ["Expand"]


def test_random_operators_are_neither_folded_nor_merged():
    model = to_model(op.RandomUniformLike(weights(50)) - op.RandomUniformLike(weights(50)))
    assert operators_left(model) == ["RandomUniformLike", "RandomUniformLike", "Sub"]


def test_node_that_throws_fails_only_when_it_runs():
    model = parse(
        """(bool c) => (int64[1] y) {
            y = If(c) <then_branch = t () => (int64[1] a) { a = Div(one, zero) },
                       else_branch = e () => (int64[1] b) { b = Neg(one) }> }""",
        one=np.array([1]),
        zero=np.array([0]),
    )
    loaded = session(model)
    assert loaded.run(None, {"c": np.array(False)})[0].tolist() == [-1]
    with pytest.raises(Exception, match="Div"):
        loaded.run(None, {"c": np.array(True)})


def test_initializer_that_a_feed_may_override_is_not_folded():
    model = parse("(float[2] w) => (float[2] y) { y = Neg(w) }", w=np.float32([1, 2]))
    loaded = tenspeed.InferenceSession(model.SerializeToString())
    assert loaded.run(None, {})[0].tolist() == [-1, -2]
    assert loaded.run(None, {"w": np.float32([3, 4])})[0].tolist() == [-3, -4]


def test_fixed_size_of_a_dynamic_shape_folds_through_float_arithmetic():
    assert optimised(x / op.Sqrt(op.Cast(size_of(x, 2), to=1)), level=BASIC) == ["Div"]


@pytest.mark.parametrize("sizes", [{}, {"b": 0}, {"s": 0}])
@pytest.mark.parametrize("allowzero", [0, 1])
def test_sizes_that_stay_in_place_become_zeros(sizes, allowzero):
    y = op.Reshape(x, shape_from(size_of(x, 0), size_of(x, 1), 3, 4), allowzero=allowzero)
    assert optimised(y, level=BASIC, sizes=sizes) == ["Reshape"]


@pytest.mark.parametrize("sizes", [{}, {"b": 0}])
def test_one_other_size_becomes_a_wildcard(sizes):
    y = op.Reshape(x, shape_from(size_of(x, 0) * size_of(x, 1), 12))
    assert optimised(y, level=BASIC, sizes=sizes) == ["Reshape"]


def test_no_wildcard_beside_a_size_that_may_be_zero():
    y = op.Reshape(x, shape_from(size_of(x, 0), size_of(x, 1) * [12]))
    assert "Shape" in optimised(y, level=BASIC, sizes={"b": 0})


def test_inputs_that_share_a_dimension_name_may_differ():
    a, b = tensor("n", "m"), tensor("n", "m")
    model = to_model(op.Reshape(a, op.Shape(b)))
    feed = dict(zip((port.name for port in model.graph.input), (weights(2, 6), weights(3, 4)), strict=True))
    assert session(model).run(None, feed)[0].shape == (3, 4)


def test_target_that_does_not_fit_still_fails():
    model = to_model(op.Reshape(tensor("n"), shape_from(size_of(tensor("m"), 0), 2)))
    feed = dict(zip((port.name for port in model.graph.input), (weights(8), weights(3)), strict=True))
    with pytest.raises(Exception, match="Reshape"):
        session(model).run(None, feed)


@pytest.mark.parametrize(
    "case",
    **cases(
        identity=op.Identity(x),
        dropout=op.Dropout(x, 0.5, np.False_),
        cast=op.Cast(x, to=1),
        cast_like=op.CastLike(x, weights(1)),
        reshape=op.Reshape(x, op.Shape(x)),
        expand=op.Expand(x, [1, 12]),
        slice=op.Slice(x, [0], [99], [2]),
        transpose=op.Transpose(x, perm=[0, 1, 2]),
        inverse_transposes=op.Transpose(op.Transpose(x, perm=[1, 2, 0]), perm=[2, 0, 1]),
        concat=op.Concat(x, axis=1),
        pad=op.Pad(x, [0] * 6),
        times_one=1 * x,
        over_ones=x / np.ones(12, np.float32),
        minus_zero=x - 0,
    ),
)
def test_redundant_node_goes(case):
    assert optimised(op.Relu(case), level=BASIC) == ["Relu"]


@pytest.mark.parametrize(
    "case",
    **cases(
        reversing_slice=op.Slice(x, [-1], [-99], [2], [-1]),
        square_transpose=op.Transpose(tensor(4, 4)),
        shifting_pad=op.Pad(x, [0, 0, 1, 0, 0, -1]),
        one_of_higher_rank=x * np.ones((1, 1, 1, 1), np.float32),
        ones_that_broadcast=tensor("n", 1) * np.ones(3, np.float32),
        one_over=1 / x,
        zero_minus=0 - x,
        nearly_one=x * 1.0000001,
    ),
)
def test_node_that_only_looks_redundant_stays(case):
    assert optimised(case, level=BASIC) == [case.op_type]


def test_adding_zero_clears_the_sign_of_zero(run_at_every_level):
    model = parse("(float[1] x) => (float[1] y) { s = Add(x, zero)  y = Reciprocal(s) }", zero=np.float32(0))
    assert run_at_every_level(model, x=np.float32([-0.0])).tolist() == [np.inf]


def test_dropout_whose_mask_is_read_stays():
    model = parse("(float[3] x) => (float[3] y, bool[3] m) { y, m = Dropout(x) }")
    assert optimised(model, level=BASIC) == ["Dropout"]


def test_output_may_be_an_input_or_another_output():
    assert optimised(op.Identity(x), op.Relu(x), op.Relu(x), level=BASIC) == ["Relu"]


def test_dead_nodes_go():
    model = parse("(float[3] x) => (float[3] y) { a = Exp(x)  b = Neg(a)  y = Relu(x) }")
    assert optimised(model, level=BASIC) == ["Relu"]


def test_transposes_merge():
    assert optimised(op.Transpose(op.Transpose(x, perm=[1, 0, 2])), level=BASIC) == ["Transpose"]


def transposed_in_a_flat_batch(order, allowzero):
    k = tensor("b", 2, "s", 4)
    flat = op.Transpose(op.Reshape(k, shape_from(-1, size_of(k, 2), 4), allowzero=allowzero), perm=[0, 2, 1])
    return op.Reshape(flat, shape_from(*(size_of(k, axis) for axis in order)), allowzero=allowzero)


@pytest.mark.parametrize("sizes", [{}, {"b": 0}])
@pytest.mark.parametrize("allowzero", [0, 1])
def test_transpose_in_a_flat_batch_needs_no_reshape(allowzero, sizes):
    assert optimised(transposed_in_a_flat_batch([0, 1, 3, 2], allowzero), level=BASIC, sizes=sizes) == ["Transpose"]


@pytest.mark.parametrize("order", [[1, 0, 3, 2], [0, 1, 2, 3]])
def test_flat_batch_that_is_split_otherwise_stays(order):
    assert optimised(transposed_in_a_flat_batch(order, allowzero=0), level=BASIC).count("Reshape") == 2


def test_expand_that_broadcasting_does_anyway_goes():
    row = tensor(1, 1, 12)
    assert optimised(x + op.Expand(row, op.Shape(x)), level=BASIC) == ["Add"]
    assert "Expand" in optimised(x + op.Expand(row, [2, 1, 1, 1]), level=BASIC)


def test_equal_calculations_merge_even_with_separate_constants():
    assert optimised(op.Max(x * np.float32(3), x * np.float32(3)), level=BASIC) == ["Mul", "Max"]


def test_equal_sizes_merge_wherever_they_are_read():
    left = optimised(size_of(x, 1), size_of(op.Relu(x), 1), level=BASIC)
    assert left == ["Shape", "Gather", "Unsqueeze"]


@pytest.mark.parametrize(
    "case",
    **cases(
        attribute=(op.Softmax(x, axis=1), op.Softmax(x, axis=2)),
        constant=(x * 2, x * 3),
        constant_rank=(x * np.float32(2), x * np.full((1, 1, 1, 1), 2, np.float32)),
        sign_of_zero=(x / np.float32(0), x / np.float32(-0.0)),
        operand_order=(x - 2, 2 - x),
    ),
)
def test_different_calculations_stay_apart(case):
    assert len(optimised(*case, level=BASIC)) == 2


def test_cast_through_int_truncates(run_at_every_level):
    model = parse("(float[2] x) => (bool[2] y) { i = Cast<to=6>(x)  y = Cast<to=9>(i) }")
    assert run_at_every_level(model, x=np.float32([-0.2, 0.1])).tolist() == [False, False]


def test_identity_permutation_before_matmul_does_not_transpose(run_at_every_level):
    model = parse(
        "(float[2,2] x) => (float[2,2] y) { t = Transpose<perm=[0,1]>(x)  p = MatMul(t, eye)  y = Add(p, zero) }",
        eye=np.eye(2, dtype=np.float32),
        zero=np.float32(0),
    )
    assert run_at_every_level(model, x=np.float32([[1, 2], [3, 4]])).tolist() == [[1, 2], [3, 4]]
