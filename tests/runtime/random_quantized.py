"""Quantised stretches of a graph. They start from exact values and have powers of two for scales, so nothing rounds."""

import math
from typing import NamedTuple

import numpy as np
from graph_builder import ONE, Value, broadcast, fixed, is_fixed, need, replaced


class Grid(NamedTuple):
    scale: Value
    zero: Value


def random_bytes(g, shape, dtype):
    return (g.elements(shape, "float32") * 50).astype(np.int32).astype(dtype)


def any_grid(g, dtype=None):
    dtype = dtype or g.random.choice(["uint8", "int8"])
    zero = g.random.choice([0, 100, 128]) - (128 if dtype == "int8" else 0)
    return Grid(g.constant(np.float32(2.0 ** g.random.randint(-5, -3))), g.constant(np.array(zero, dtype)))


def exact(g, op, inputs, dims=None, dtype=None, **attributes):
    """Like `inner`, for a result that has no rounding in it."""
    return g.inner(op, inputs, dims, dtype, **attributes)._replace(exact=True)


def quantized(g, x, grid):
    return g.op("QuantizeLinear", [x, *grid], dtype=grid.zero.dtype, offered=False)


def dequantized(g, x, grid):
    return exact(g, "DequantizeLinear", [x, *grid], dtype="float32")


def rounded(g, x, grid=None):
    grid = grid or any_grid(g)
    return dequantized(g, quantized(g, x, grid), grid)


def source(g, suits=lambda value: True):
    x = g.pick(lambda value: value.dtype == "float32" and suits(value))
    return x if x.exact else g.input(x.dims)


def has_channels(value):
    return value.rank in (3, 4) and is_fixed(value.dims[1]) and all(min(dim) > 0 for dim in value.dims[1:])


def has_rows(value):
    return value.rank > 1 and is_fixed(value.dims[-1]) and 0 < value.dims[-1][0] < 200


def quantized_weights(g, shape, axis):
    """Values, scales and zero points."""
    need(math.prod(shape) <= g.most_elements)
    dtype, listed = g.random.choice(["uint8", "int8"]), [shape[axis]] * g.chance(0.6)
    scales = np.float32(2) ** np.clip(g.elements(listed, "int32"), -1, 1).astype(np.float32) / np.float32(256)
    zeros = random_bytes(g, listed, dtype) if g.chance(0.4) else np.zeros(listed, dtype)
    return [g.constant(array) for array in (random_bytes(g, shape, dtype), scales, zeros)]


def dequantized_weights(g, shape, axis):
    axis = 1 - axis if g.misses("use_integer_product") else axis
    return exact(g, "DequantizeLinear", quantized_weights(g, shape, axis), dtype="float32", axis=axis)


def finish(g, y):
    if g.chance(0.3):
        y = exact(g, "Relu", [y])
    if g.chance(0.8):
        y = rounded(g, y)
        if g.chance(0.4) and all(dim[0] >= 0 for dim in y.dims):
            dims = y.dims[1:] if g.misses("fuse_integer_epilogue", 0.2) else y.dims
            y = rounded(g, exact(g, "Add", [y, rounded(g, g.input(dims))]))
        if g.chance(0.4):
            y = rounded(g, exact(g, "LeakyRelu", [y], alpha=0.25))
    g.values.append(y)


def convolution(g):
    x = source(g, has_channels)
    channels, side = x.dims[1][0], g.random.choice([1, 3])
    groups = channels if g.chance(0.3) else 1
    shape = [channels if groups > 1 else g.random.choice([1, 5, 16]), channels // groups, *[side] * (x.rank - 2)]
    need(math.prod(shape[1:]) < 250)
    dims = replaced(x.dims, 1, fixed(shape[0]))
    options = {"group": groups, "pads": [side // 2] * (2 * x.rank - 4)}
    bias = g.constant(g.elements(shape[:1], "int32") * 100) if g.chance(0.6) else None
    if g.chance(0.3):
        before, after = any_grid(g), any_grid(g)
        inputs = [quantized(g, x, before), *before, *quantized_weights(g, shape, 0), *after, bias]
        y = g.op("QLinearConv", inputs, dims, after.zero.dtype, offered=False, **options)
        return finish(g, dequantized(g, y, after))
    if bias:
        bias = exact(g, "DequantizeLinear", [bias, g.constant(np.float32(2**-12))], dtype="float32")
    inputs = [rounded(g, x), dequantized_weights(g, shape, 0), bias]
    if side == 3 and shape[1] >= 16:
        # With a near miss or an unknown rank it stays in floats, where Winograd rounds, so a tie could go either way.
        g.op("Conv", inputs, dims, "float32", **options)
        return None
    return finish(g, exact(g, "Conv", inputs, dims, **options))


def product(g):
    x = source(g, has_rows)
    shape = [x.dims[-1][0], g.random.choice([1, 5, 16])]
    weights = rounded(g, g.input(list(map(fixed, shape)))) if g.chance(0.2) else dequantized_weights(g, shape, 1)
    finish(g, exact(g, "MatMul", [rounded(g, x), weights], (*x.dims[:-1], fixed(shape[1]))))


def product_with_block_weights(g):
    need(g.chance(0.3))
    limit, g.most_elements = g.most_elements, 1 << 15
    try:
        x, block = g.input([g.varying(1, 6), fixed(128)]), 24 if g.misses("use_block_weights", 0.2) else 32
        listed = [math.ceil(128 / block), 130]
        arrays = [random_bytes(g, [128, 130], "int8"), g.elements(listed, "float32", 0.002)]
        arrays += [random_bytes(g, listed, "int8")] * g.chance(0.5)
        weights = g.inner("DequantizeLinear", list(map(g.constant, arrays)), None, "float32", axis=0, block_size=block)
    finally:
        g.most_elements = limit
    g.op("MatMul", [x, weights], (x.dims[0], fixed(130)))


def function_of_bytes(g):
    x = rounded(g, source(g))
    other = rounded(g, source(g)) if g.misses("tabulate", 0.2) else rounded(g, exact(g, "Abs", [x]))
    dims = broadcast(x.dims, other.dims)
    need(dims is not None)
    g.values.append(rounded(g, exact(g, g.random.choice(["Add", "Mul", "Max"]), [x, other], dims)))


def moved_bytes(g):
    grid = any_grid(g)
    x = rounded(g, source(g, has_channels), grid)
    after = any_grid(g) if g.misses("sink_dequantize", 0.2) else grid
    choice = g.random.randrange(4)
    if choice == 0:
        y = exact(g, "MaxPool", [x], kernel_shape=[3] * (x.rank - 2), pads=[1] * (2 * x.rank - 4))
    elif choice == 1:
        y = exact(g, "Transpose", [x], x.dims[::-1])
    elif choice == 2:
        dims = replaced(x.dims, 1, fixed(2 * x.dims[1][0]))
        y = exact(g, "Concat", [x, rounded(g, exact(g, "Neg", [x]))], dims, axis=1)
    else:
        # An average is inexact, so it gets a scale in which none is a tie.
        y = g.inner("GlobalAveragePool", [x], (*x.dims[:2], *[ONE] * (x.rank - 2)))
        after = after._replace(scale=g.constant(np.float32(0.2371937)))
        need(not g.is_large)
        g.op("DequantizeLinear", [quantized(g, y, after), *after], dtype="float32")
        return
    g.values.append(rounded(g, y, after))


def operator_form(g):
    dtype, x = g.random.choice(["uint8", "int8"]), source(g)
    a, b, result = (any_grid(g, dtype) for _ in range(3))
    inputs = [quantized(g, x, a), *a, quantized(g, x, b), *b, *result]
    y = g.op(g.random.choice(["com.microsoft.QLinearAdd", "com.microsoft.QLinearMul"]), inputs, offered=False)
    g.values.append(dequantized(g, y, result))


QUANTIZED = [
    convolution,
    convolution,
    product,
    product_with_block_weights,
    function_of_bytes,
    moved_bytes,
    moved_bytes,
    operator_form,
]
