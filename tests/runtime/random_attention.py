"""Attention as exporters write it out, and as operators."""

import numpy as np
from graph_builder import FEEDS, ONE, fixed, is_fixed, need, reshaped, shape_from, size_of


def tensor_of(g, dims):
    """Bounded, as Softmax would magnify the rounding of large scores."""
    found = [value for value in g.values if value.dims == tuple(dims) and value.dtype == "float32"]
    return g.inner("Tanh", [g.random.choice(found)]) if found else g.input(dims)


def draw_sizes(g):
    """Of the batch, the queries, the keys, and of a head."""
    most = 60 if g.is_large else 5
    batch, queries = g.varying(int(g.chance(0.9)), 2), g.varying(int(g.chance(0.9)), most)
    keys = queries if g.chance(0.3) else fixed(most + 4) if g.chance(0.2) else g.varying(int(g.chance(0.9)), most)
    return batch, queries, keys, fixed(g.random.choice([1, 4, 9]))


def mask_for(g, dims, dtype="float32"):
    dims = dims[g.random.randrange(len(dims)) if g.chance(0.4) else 0 :]
    dims = [*(dim if g.chance(0.5) else ONE for dim in dims[:-1]), dims[-1] if g.chance(0.9) else ONE]
    if all(map(is_fixed, dims)) and g.chance(0.5):
        return g.constant(g.elements([dim[0] for dim in dims], dtype))
    return g.input(dims, dtype)


def number(g, value):
    return g.constant(np.float32(value))


def maybe_scaled(g, x):
    return g.inner(g.random.choice(["Mul", "Div"]), [x, number(g, 1.25)]) if g.chance(0.3) else x


def swap_last_axes(g, x):
    perm = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return g.inner("Transpose", [x], [x.dims[axis] for axis in perm], perm=perm)


def masked(g, scores):
    if g.chance(0.3):
        sides = g.random.sample([scores, number(g, -np.inf if g.spoiler and g.chance(0.7) else -5)], 2)
        scores = g.inner("Where", [mask_for(g, scores.dims, "bool"), *sides], scores.dims, "float32")
    for _ in range(g.random.choice([0, 1, 1, 2])):
        operands = [scores, mask_for(g, scores.dims)]
        scores = g.inner("Add", operands[::-1] if g.chance(0.2) else operands, scores.dims)
    return g.inner("Mul", [scores, number(g, 0.5)]) if g.misses("fuse_attention") else scores


def attend(g, q, k, v, add_masks=masked):
    k = maybe_scaled(g, swap_last_axes(g, k))
    scores = maybe_scaled(g, g.inner("MatMul", [maybe_scaled(g, q), k], (*q.dims[:-1], k.dims[-1])))
    p = g.inner(
        "Softmax", [add_masks(g, scores)], axis=-2 if g.misses("fuse_attention") else g.random.choice([-1, q.rank - 1])
    )
    if g.chance(0.25):
        replacement = number(g, g.misses("fuse_attention"))
        p = g.inner("Where", [g.inner("IsNaN", [p], dtype="bool"), replacement, p], p.dims, "float32")
    g.op("MatMul", [p, v], (*p.dims[:-1], v.dims[-1]))


def plain_attention(g):
    q = g.inner("Tanh", [g.pick(lambda value: value.dtype == "float32" and value.rank > 1)])
    keys = q.dims[-2] if g.chance(0.5) else g.varying(1, 9)
    k, v = (tensor_of(g, [*(dim if g.chance(0.9) else ONE for dim in q.dims[:-2]), keys, q.dims[-1]]) for _ in range(2))
    attend(g, q, k, v)


def attention_with_reshaped_scores(g):
    batch, queries, keys, size = draw_sizes(g)
    heads, rest = g.random.choice([1, 2, 3]), [fixed(2)] * g.chance(0.3)
    flat = g.combine(lambda each: each * heads, batch)
    q = tensor_of(g, [flat, *rest, queries, size])
    k, v = (tensor_of(g, [flat if g.chance(0.85) else ONE, *rest, keys, size]) for _ in range(2))

    def add_masks(g, scores):
        count = g.op("Div", [size_of(g, q, 0), g.ints([heads])], offered=False)
        sizes = [count, g.ints([heads]), *(size_of(g, q, axis) for axis in range(1, q.rank - 1)), size_of(g, k, -2)]
        dims = [batch, fixed(heads), *scores.dims[1:]]
        flat_sizes = [g.op("Mul", sizes[:2], offered=False), *sizes[2:]]
        if g.misses("unflatten_scores", 0.25):
            axes = g.random.sample(range(len(dims)), len(dims))
            sizes, dims = [sizes[axis] for axis in axes], [dims[axis] for axis in axes]
        if g.chance(0.3):
            scores = g.inner("Add", [scores, mask_for(g, scores.dims)])
        for _ in range(g.random.choice([1, 1, 2])):
            split = reshaped(g, scores, sizes, dims, offered=g.chance(0.03))
            split = g.inner("Add", [split, mask_for(g, dims)])
            scores = reshaped(g, split, flat_sizes, scores.dims, offered=g.chance(0.03))
        return scores

    attend(g, q, k, v, add_masks)


def attention_with_repeated_heads(g):
    batch, queries, keys, size = draw_sizes(g)
    groups, repeats = g.random.choice([(1, 3), (2, 2), (2, 3), (3, 1)])

    def repeated():
        x = tensor_of(g, [batch, fixed(groups), keys, size])
        # The same heads in another order.
        axis = 1 if g.misses("group_heads", 0.15) else 2
        sizes = [size_of(g, x, each) for each in range(4)]
        target = shape_from(g, [*sizes[:axis], g.ints([repeats]), *sizes[axis:]])
        x_wider = g.inner("Unsqueeze", [x, g.ints([axis])], (*x.dims[:axis], ONE, *x.dims[axis:]))
        copies = g.inner("Expand", [x_wider, target], (*x.dims[:axis], fixed(repeats), *x.dims[axis:]))
        dims = [batch, fixed(groups * repeats), keys, size]
        return reshaped(g, copies, [sizes[0], g.ints([groups * repeats]), *sizes[2:]], dims, offered=g.chance(0.1))

    q = tensor_of(g, [batch, fixed(groups * repeats), queries, size])
    if g.opset >= 23 and g.chance(0.3):
        g.op("Attention", [q, repeated(), repeated()])
    else:
        attend(g, q, repeated(), repeated())


def packed(dims):
    return [dims[0], dims[2], fixed(dims[1][0] * dims[3][0])]


def with_past(g, dims):
    """The past keys and values or two Nones, and the dims of the present ones."""
    if g.chance(0.5):
        return [None, None], dims
    length = g.varying(0, 3)
    past = [g.input([*dims[:2], length, dims[3]]) for _ in range(2)]
    return past, [*dims[:2], g.combine(int.__add__, length, dims[2]), dims[3]]


def attention_operator(g):
    need(g.opset >= 23)
    batch, queries, keys, size = draw_sizes(g)
    groups, repeats = g.random.choice([(1, 1), (1, 3), (2, 2), (3, 1)])
    q_dims, k_dims = [batch, fixed(groups * repeats), queries, size], [batch, fixed(groups), keys, size]
    past, present = with_past(g, k_dims)
    options = {"is_causal": int(g.chance(0.4))}
    if g.chance(0.2):
        options[g.random.choice(["scale", "softcap"])] = 0.75
    if g.misses("expand_attention", 0.1):
        options["softmax_precision"] = 11
    mask = None
    if g.chance(0.6):
        covered = present[2] if g.chance(0.8) else g.combine(lambda size: (size + 1) // 2, present[2])
        need(min(covered) > 0)
        mask = mask_for(g, [*q_dims[:3], covered], g.random.choice(["bool", "float32"]))
    if g.chance(0.4):
        options |= {"q_num_heads": groups * repeats, "kv_num_heads": groups}
        q_dims, k_dims = packed(q_dims), packed(k_dims)
    outputs = [g.fresh(dims, "float32") for dims in [q_dims, present, present][: 3 if past[0] else 1]]
    g.emit("Attention", [*(tensor_of(g, dims) for dims in (q_dims, k_dims, k_dims)), mask, *past], outputs, **options)
    g.values += outputs


def key_mask(g, batch, queries, keys):
    if g.chance(0.3):
        return None
    if g.chance(0.6):
        return g.input([batch, keys] if g.chance(0.5) else [batch, queries, keys], "int32")
    lists = g.random.randint(1, 2)
    bounds = [np.int32([g.random.randint(0, keys[i]) for _ in range(lists * batch[i])]) for i in range(FEEDS)]
    return g.input([g.combine(lambda size: lists * size, batch)], "int32", bounds)


def contrib_attention(g):
    batch, queries, keys, size = draw_sizes(g)
    heads, projects = g.random.choice([1, 3]), g.chance(0.5)
    q_dims, width = [batch, fixed(heads), queries, size], heads * size[0]
    k_dims = q_dims if projects else [batch, fixed(heads), keys, size]
    past, present = with_past(g, k_dims)
    # With the usual penalty, a row that is all masked keeps only three digits of its scores.
    options = {"num_heads": heads, "unidirectional": int(g.chance(0.3)), "mask_filter_value": -8.0}
    x, bias = tensor_of(g, packed(q_dims)), g.weights([3 * width], "float32", 0.5)
    mask = key_mask(g, batch, queries, present[2])
    score_bias = g.input([g.random.choice([batch, ONE]), *q_dims[1:3], present[2]]) if g.chance(0.3) else None
    outputs = [g.fresh(x.dims, "float32")]
    if projects:
        stacked = g.input([fixed(2), *past[0].dims]) if past[0] else None
        outputs += [g.fresh([fixed(2), *present], "float32")] * bool(stacked)
        inputs = [x, g.weights([width, 3 * width], "float32", width**-0.5), bias, mask, stacked, score_bias]
    else:
        outputs += [g.fresh(present, "float32") for each in past if each]
        given = k_dims if g.chance(0.2) else packed(k_dims)
        inputs = [x, tensor_of(g, given), tensor_of(g, given), bias, mask, score_bias, *past]
    g.emit("com.microsoft.Attention" if projects else "com.microsoft.MultiHeadAttention", inputs, outputs, **options)
    g.values += outputs


ATTENTION = [
    *[plain_attention, plain_attention, attention_with_reshaped_scores, attention_with_repeated_heads],
    *[attention_operator, attention_operator, contrib_attention],
]
