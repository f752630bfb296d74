"""Attention whose batch axes must be split before it can fuse, or before its keys need no copy."""

import numpy as np
import pytest
from rewriting import cases, op, optimised, shape_from, size_of, tensor, to_model, weights

from support import session

HEADS = 3
x, memory = tensor("b", "t", 12), tensor("b", "s", 12)
batch, queries, keys = size_of(x, 0), size_of(x, 1), size_of(memory, 1)
mask = tensor("b", 1, "t", "s")


def by_head(value, heads=HEADS):
    return op.Transpose(op.Reshape(value, [0, 0, heads, 4]), perm=[0, 2, 1, 3])


def heads_in_batch(value):
    return op.Reshape(by_head(value), shape_from(batch * [HEADS], -1, 4))


def as_bart_did(*masks, split=(batch, HEADS, queries, keys), shares=False):
    k = op.Reshape(by_head(memory), shape_from(batch * [HEADS], keys, 4), allowzero=1)
    scores = heads_in_batch(x * 0.5) @ op.Transpose(k, perm=[0, 2, 1])
    for each in masks:
        masked = op.Reshape(scores, shape_from(*split)) + each
        scores = op.Reshape(masked, shape_from(batch * [HEADS], queries, keys))
    return [op.Softmax(scores, axis=2) @ op.Tanh(k), *[masked] * shares]


def as_swin_does():
    windows = op.Reshape(tensor("b", 4, 2, 5, 3), [-1, 2, 5, 3])
    scores = (windows * 0.5) @ op.Transpose(windows, perm=[0, 1, 3, 2]) + weights(1, 2, 5, 5)
    scores = op.Reshape(op.Reshape(scores, [-1, 4, 2, 5, 5]) + weights(1, 4, 1, 5, 5), [-1, 2, 5, 5])
    return [op.Softmax(scores, axis=-1) @ windows]


@pytest.mark.parametrize(
    "case", **cases(bart=as_bart_did(mask), clip=as_bart_did(tensor(1, 1, "t", "s"), mask), swin=as_swin_does())
)
def test_reshaped_scores_fuse(case):
    left = optimised(*case)
    assert left.count("Attention") == 1
    assert "MatMul" not in left


@pytest.mark.parametrize(
    "case",
    **cases(
        rows_regrouped=as_bart_did(tensor("b", 1, "s", "t"), split=(batch, HEADS, keys, queries)),
        batch_inside_heads=as_bart_did(tensor(1, "b", "t", "s"), split=(HEADS, batch, queries, keys)),
        scores_are_an_output=as_bart_did(mask, shares=True),
    ),
)
def test_near_miss_keeps_its_scores(case):
    assert "Attention" not in optimised(*case)


def repeated(value, axis=2):
    sizes = [size_of(value, 0), 2, size_of(value, 2), 4]
    copies = op.Expand(op.Unsqueeze(value, [axis]), shape_from(*sizes[:axis], 3, *sizes[axis:]))
    return op.Reshape(copies, shape_from(sizes[0], 6, *sizes[2:]))


def grouped(mask, key_axis=2):
    k, v = repeated(tensor("b", 2, "s", 4), key_axis), repeated(tensor("b", 2, "s", 4))
    return op.Softmax(tensor("b", 6, "t", 4) @ (op.Transpose(k, perm=[0, 1, 3, 2]) * 0.5) + mask, axis=-1) @ v


def passes_of(expression, opset=17):
    return [each["name"] for each in session(to_model(expression, opset=opset)).report()["passes"]]


@pytest.mark.parametrize("heads", [1, 6])
@pytest.mark.parametrize("dims", [("b", 1, "t", "s"), (6, "t", "s"), ("b", "h", 1, "s"), ("t", "s")], ids=str)
def test_repeated_heads_are_broadcast(dims, heads):
    y = grouped(tensor(*dims))
    assert "Attention" in optimised(y, sizes={"h": heads})
    assert "group_heads" in passes_of(y)


def test_keys_repeated_in_another_order_than_values_are_copied():
    y = grouped(np.float32([0]), key_axis=1)
    assert "Attention" in optimised(y)
    assert "group_heads" not in passes_of(y)


def test_attention_operator_needs_no_repeated_heads():
    y = op.Attention(tensor("b", 6, "t", 4), repeated(tensor("b", 2, "s", 4)), repeated(tensor("b", 2, "s", 4)))
    assert "Attention" in optimised(y, opset=23)
    assert "group_heads" in passes_of(y, opset=23)
