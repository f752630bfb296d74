import numpy as np
import pytest
from rewriting import cases, op, optimised, random_feed, shape_from, size_of, tensor, to_model, weights

q = tensor("b", 2, "t", 4)
k = tensor("b", 2, 4, "s")
v = tensor("b", 2, "s", 5)
mask = tensor("b", 1, 1, "s")
keep = tensor(1, 1, "t", "s", dtype=bool)
LOWEST = float(np.finfo(np.float32).min)


def attend(scores, values=v, axis=-1):
    return op.Softmax(scores, axis=axis) @ values


def without_nan(scores, replacement=0):
    p = op.Softmax(scores, axis=-1)
    return op.Where(op.IsNaN(p), replacement, p) @ v


def without_hidden_rows(scores, axis=-1, lowest=-np.inf):
    return op.Where(op.Equal(op.ReduceMax(scores, axes=[axis]), lowest), 0, op.Softmax(scores, axis=-1)) @ v


def with_scale_from_shape():
    scale = op.Cast(1 / op.Sqrt(op.Cast(op.Slice(op.Shape(q), [-1], [2**63 - 1]), to=1)), to=1)
    return attend((q * op.Sqrt(scale)) @ (k * op.Sqrt(scale)))


def with_mask_expanded_to_scores():
    scores = (q / 2) @ k
    return attend(op.Where(op.Cast(op.Expand(keep, op.Shape(scores)), to=9), LOWEST, scores))


@pytest.mark.parametrize(
    "case",
    **cases(
        unscaled=attend(q @ k),
        divided=attend(q @ k / 2 + mask),
        mask_first=attend(mask + 0.3 * (q @ k)),
        query_scaled=attend((q * 0.5) @ k, axis=3),
        scale_from_shape=with_scale_from_shape(),
        constant_mask=attend(tensor("b", 2, 3, 4) @ tensor("b", 2, 4, 6) + weights(2, 3, 6), tensor("b", 2, 6, 5)),
        keep=attend(op.Where(keep, q @ k / 2, LOWEST) + mask),
        small_fill=attend(op.Where(keep, q @ k, -1)),
        masked_fill=with_mask_expanded_to_scores(),
        nan_to_zero=without_nan(q @ k + mask),
        casts=op.Cast(op.Softmax(op.Cast(q @ k, to=1), axis=-1), to=1) @ v,
        heads_in_batch=attend(tensor("n", "t", 4) @ tensor("n", 4, "s") + tensor(1, "t", "s"), tensor("n", "s", 4)),
        shared_keys=attend(q @ tensor("b", 1, 4, "s"), tensor("b", 1, "s", 4)),
    ),
)
def test_fuses(case):
    assert optimised(case) == ["Attention"]


def test_two_masks_become_one():
    assert optimised(attend(q @ k + tensor(1, 2, "t", "s") + mask)) == ["Add", "Attention"]


def test_mask_may_be_a_product_too():
    relative = q @ tensor(2, 4, "s")
    assert optimised(attend(q @ k + relative + mask)) == ["MatMul", "Add", "Attention"]


def test_default_axis_depends_on_the_opset():
    y = op.Softmax(q @ k) @ v
    assert optimised(y, opset=13) == ["Attention"]
    assert "Attention" not in optimised(y, opset=12)


@pytest.mark.parametrize(
    "case",
    **cases(
        other_axis=attend(q @ k, axis=2),
        scale_for_each_head=attend(q @ k * weights(2, 1, 1)),
        scale_after_mask=attend((q @ k + mask) * 0.5),
        fill_is_a_tensor=attend(op.Where(keep, q @ k, mask)),
        mask_of_higher_rank=attend(q @ k + tensor(3, 1, 1, 1, "s")),
        nan_to_one=without_nan(q @ k, replacement=1),
        hidden_columns=without_hidden_rows(op.Where(keep, q @ k, -np.inf), axis=-2),
        other_largest=without_hidden_rows(op.Where(keep, q @ k, -1), lowest=-1),
        vector_of_values=attend(q @ k, tensor("s")),
        values_on_the_left=tensor("b", 2, 3, "t") @ op.Softmax(q @ k, axis=-1),
    ),
)
def test_near_miss_does_not_fuse(case):
    assert "Attention" not in optimised(case)


def test_probabilities_that_are_an_output_stay():
    p = op.Softmax(q @ k, axis=-1)
    assert optimised(p @ v, p) == ["MatMul", "Softmax", "MatMul"]


def test_scaled_query_that_is_an_output_stays_outside():
    scaled = q * 0.5
    assert optimised(attend(scaled @ k), scaled) == ["Mul", "Attention"]


def test_mask_that_turns_out_to_enlarge_the_scores():
    assert optimised(attend(q @ k + tensor("b", 1, "rows", "s")), sizes={"t": 1}) == ["Attention"]


@pytest.mark.parametrize("build", [attend, without_nan, without_hidden_rows])
def test_row_that_is_all_masked(build):
    model = to_model(build(op.Where(keep, q @ k, -np.inf)))
    feed = random_feed(model, seed=0)
    next(value for value in feed.values() if value.dtype == bool)[..., 0, :] = False
    assert optimised(model, feeds=[feed]) == ["Attention"]


def test_encoder_layer_is_left_with_views_and_fused_nodes():
    x = tensor("b", "s", 8)
    batch, length = size_of(x, 0), size_of(x, 1)

    def heads(offset, perm):
        projected = x @ weights(8 + offset, 8)[:8] + weights(8)
        return op.Transpose(op.Reshape(projected, shape_from(batch, length, -1, 4)), perm=perm)

    context = attend(heads(0, [0, 2, 1, 3]) @ heads(1, [0, 2, 3, 1]) * 0.5, heads(2, [0, 2, 1, 3]))
    merged = op.Reshape(op.Transpose(context, perm=[0, 2, 1, 3]), shape_from(batch, length, -1))
    left = optimised(merged @ weights(8, 8) + weights(8) + x)
    assert [name for name in left if name not in ("Reshape", "Transpose")] == [
        *["FusedMatMul"] * 3,
        "Attention",
        "FusedMatMul",
    ]


def test_layers_share_the_sum_of_their_masks():
    bias = tensor(1, 2, "t", "s")
    first = attend(q @ k + bias + mask, tensor("b", 2, "s", 4))
    assert optimised(attend(first @ k + bias + mask)) == ["Add", "Attention", "Attention"]
