"""What the passes look for, written in several ways, and now and then with one detail spoilt."""

import math

import numpy as np
from graph_builder import ONE, broadcast, fixed, is_fixed, need, replaced, reshaped, size_of


class Formula:
    """Element-wise arithmetic on one value, where any constant may be a near miss of that pass."""

    def __init__(self, g, rewrite, x):
        self.g, self.rewrite, self.x = g, rewrite, x

    def number(self, value):
        g = self.g
        value *= 1.01 if g.misses(self.rewrite, 0.04) else 1
        rank = self.x.rank + 1 if g.misses(self.rewrite, 0.02) else g.random.choice([0, 0, min(1, self.x.rank)])
        return g.constant(np.full([1] * rank, value, self.x.dtype))

    def __call__(self, op, *operands, **attributes):
        inputs = [self.number(each) if isinstance(each, int | float) else each for each in operands]
        dims = inputs[0].dims if len(inputs) == 1 else broadcast(inputs[0].dims, inputs[1].dims)
        need(dims is not None)
        swaps = op in ("Add", "Mul") and self.g.chance(0.5)
        return self.g.inner(op, inputs[::-1] if swaps else inputs, dims, **attributes)

    def x_again(self):
        if self.g.misses(self.rewrite):
            return self.g.pick(lambda value: (value.dtype, value.dims) == (self.x.dtype, self.x.dims))
        return self.x

    def constant(self, value):
        return self.g.constant(np.array(value, self.x.dtype))


def any_float(g):
    return g.pick(lambda value: value.is_float)


def has_rows(value):
    return value.is_float and value.rank > 0 and is_fixed(value.dims[-1]) and value.dims[-1][0] > 0


def gelu(g):
    x = any_float(g)
    f = Formula(g, "fuse_gelu", x)
    if g.chance(0.5):
        curve = f("Erf", f("Div", x, math.sqrt(2)) if g.chance(0.5) else f("Mul", x, math.sqrt(0.5)))
    else:
        cube = f("Pow", x, f.constant(3)) if g.chance(0.5) else f("Mul", f("Mul", x, x), f.x_again())
        curve = f("Tanh", f("Mul", f("Add", x, f("Mul", cube, 0.044715)), math.sqrt(2 / math.pi)))
    a, b, c = g.random.sample([f.x_again(), f("Add", curve, 1), f.number(0.5)], 3)
    g.values.append(f("Mul", f("Mul", a, b), c))


def silu(g):
    x = any_float(g)
    f = Formula(g, "fuse_silu", x)
    g.values.append(
        f("Mul", f.x_again(), f("Sigmoid", f("Mul", x, g.random.choice([1.702, -2])) if g.chance(0.4) else x))
    )


def hard_swish(g):
    x = any_float(g)
    f = Formula(g, "fuse_hard_swish", x)
    if g.chance(0.4):
        g.values.append(f("Mul", f.x_again(), f("HardSigmoid", x, alpha=g.random.choice([1 / 6, 0.5]))))
        return
    relu6 = f("Clip", f("Add", x, 3), f.constant(0), f.constant(5 if g.misses(f.rewrite) else 6))
    g.values.append(f("Div", f("Mul", f.x_again(), relu6) if g.chance(0.6) else relu6, 6))


def layer_norm(g):
    x = g.pick(lambda value: value.is_float and value.rank > 0 and all(min(dim) > 0 for dim in value.dims[-2:]))
    f = Formula(g, "fuse_layer_norm", x)

    def mean(value):
        axis = value.rank - (2 if x.rank > 1 and g.misses(f.rewrite) else 1)
        dims = (*value.dims[:axis], ONE, *value.dims[axis + 1 :])
        return g.inner("ReduceMean", [value, g.ints([axis - value.rank * g.chance(0.7)])], dims)

    centred = f("Sub", x, mean(f.x_again())) if g.chance(0.5) else x
    squares = f("Pow", centred, f.constant(2)) if g.chance(0.5) else f("Mul", centred, centred)
    # A large epsilon keeps rounding from being magnified where a row is nearly constant.
    deviation = f("Sqrt", f("Add", mean(squares), 0.5))
    inverse = f("Reciprocal", deviation) if g.chance(0.5) else f("Div", 1, deviation)
    y = f("Div", centred, deviation) if g.chance(0.4) else f("Mul", centred, inverse)
    for op in g.random.choice([[], ["Mul"], ["Add"], ["Mul", "Add"], ["Mul", "Add"], ["Add", "Mul"]]) * has_rows(x):
        y = f(op, y, g.weights([1 if g.misses(f.rewrite) else x.dims[-1][0]], x.dtype))
    g.values.append(y)


def log_softmax(g):
    x = g.pick(lambda value: value.is_float and value.rank > 0 and all(min(dim) > 0 for dim in value.dims))
    f, usual = Formula(g, "fuse_log_softmax", x), g.axis(x)

    def reduced(op, value):
        axis = g.axis(x) if g.misses(f.rewrite, 0.15) else usual
        return g.inner(op, [value, g.ints([axis])], replaced(x.dims, axis, ONE))

    shifted = f("Sub", x, reduced("ReduceMax", x))
    g.values.append(f("Sub", shifted, f("Log", reduced("ReduceSum", f("Exp", shifted)))))


def flattened_gemm(g):
    x = g.pick(lambda value: has_rows(value) and value.rank > 2)
    depth, columns = x.dims[-1][0], g.random.choice([1, 4, 17])
    rows = g.combine(lambda *sizes: math.prod(sizes), *x.dims[:-1])
    flat = g.inner("Reshape", [x, g.ints([-1, depth])], [rows, x.dims[-1]])
    bias = g.weights([1 if g.misses("fuse_matmul") else columns], x.dtype)
    factors = {name: 0.5 for name in ("alpha", "beta") if g.misses("fuse_matmul")}
    y = g.inner(
        "Gemm", [flat, g.weights([depth, columns], x.dtype, depth**-0.5), bias], [rows, fixed(columns)], **factors
    )
    axes = list(range(x.rank - 1))
    if g.misses("unflatten_gemm", 0.4):
        axes.reverse()
    sizes = [*(size_of(g, x, axis) for axis in axes), g.ints([columns])]
    y = reshaped(g, y, sizes, [*(x.dims[axis] for axis in axes), fixed(columns)])
    g.op("Softsign" if g.misses("hoist_activation", 0.2) else "Tanh", [y])


def einsum(g):
    x = g.pick(lambda value: has_rows(value) and value.rank <= 4)
    sizes = dict(zip("abc"[: x.rank - 1] + "k", x.dims, strict=True))
    term = "".join(sizes)
    shared = [letter for letter in term[:-1] if is_fixed(sizes[letter]) and g.chance(0.4)]
    sizes |= {letter: fixed(g.random.choice([1, 3, 5])) for letter in "xy" if g.chance(0.6)}
    other = [*shared, *(letter for letter in "xy" if letter in sizes), "k"]
    kept = [letter for letter in sizes if letter != "k" or g.misses("expand_product", 0.2)]
    g.random.shuffle(other)
    g.random.shuffle(kept)
    weights = g.weights([sizes[letter][0] for letter in other], x.dtype, sizes["k"][0] ** -0.5)
    g.op(
        "Einsum", [x, weights], [sizes[letter] for letter in kept], equation=f"{term},{''.join(other)}->{''.join(kept)}"
    )


def flattened_transpose(g):
    x = g.pick(lambda value: value.rank == 4)
    sizes, dims = [size_of(g, x, axis) for axis in range(4)], x.dims
    batch = g.combine(int.__mul__, *dims[:2])
    flat = reshaped(g, x, [g.op("Mul", sizes[:2], offered=False), *sizes[2:]], [batch, *dims[2:]], offered=False)
    flat = g.inner("Transpose", [flat], [batch, dims[3], dims[2]], perm=[0, 2, 1])
    axes = g.random.sample(range(4), 4) if g.misses("unflatten_transpose", 0.3) else [0, 1, 3, 2]
    reshaped(g, flat, [sizes[axis] for axis in axes], [dims[axis] for axis in axes])


def redundant(g):
    x = any_float(g)
    f = Formula(g, "remove_redundant_node", x)
    op, neutral = g.random.choice([("Mul", 1), ("Div", 1), ("Sub", 0), ("Add", 0), ("Add", -0.0)])
    if g.misses("remove_redundant_node", 0.3):
        # Scaling leaves a zero as it is, so `Formula` cannot make this miss.
        f(op, x, neutral + 0.01)
        return
    y = f(op, x, neutral)
    g.op("CastLike", [y, x]) if g.chance(0.5) else g.op("Dropout", [y])


def twins(g):
    x = any_float(g)
    first = g.op("LeakyRelu", [x], alpha=0.5)
    g.op("Add", [first, g.op("LeakyRelu", [x], alpha=0.25 if g.misses("merge_duplicates", 0.4) else 0.5)])


def expanded_operand(g):
    x = g.pick(lambda value: value.is_float and value.rank > 0)
    small = g.input([ONE if g.chance(0.5) or dim[0] < 0 else dim for dim in x.dims], x.dtype)
    large = g.inner("Expand", [small, g.op("Shape", [x], [fixed(x.rank)], "int64", offered=False)], x.dims)
    g.op("Sub", g.random.sample([large, small if g.misses("remove_expand", 0.3) else x], 2), x.dims)


def half_precision(g):
    """Apart from the rest, which could magnify its rounding."""
    need(g.depth == 0)
    rows, depth = g.varying(0, 4), g.random.choice([1, 8, 17])
    x = g.input([rows, fixed(depth)], "float16")
    y = g.op("MatMul", [x, g.weights([depth, depth], "float16", depth**-0.5)], offered=False)
    for op in g.random.sample(["Add", "Tanh", "Softmax", "Softsign", "Relu"], 2):
        g.outputs += [y] * g.chance(0.3)
        y = g.op(op, [y, x] if op == "Add" else [y], offered=False)
    g.outputs.append(y)


def contrib_gelu(g):
    x = g.pick(has_rows)
    name = g.random.choice(["Gelu", "QuickGelu", "BiasGelu", "FastGelu"])
    has_bias = name == "BiasGelu" or (name == "FastGelu" and g.chance(0.5))
    g.op(f"com.microsoft.{name}", [x, g.weights([x.dims[-1][0]], x.dtype)] if has_bias else [x])


def contrib_skip_norm(g):
    x = g.pick(has_rows)
    skip = g.pick(lambda value: value.dtype == x.dtype and broadcast(x.dims, value.dims) == x.dims)
    name, most = g.random.choice([("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)])
    rows = [g.weights([x.dims[-1][0]], x.dtype) for _ in range(g.random.randint(1, most))]
    inverse = g.fresh((*x.dims[:-1], ONE), "float32") if g.misses("expand_contrib", 0.2) else None
    outputs = [g.fresh(x.dims, x.dtype), None, inverse, g.fresh(x.dims, x.dtype)]
    g.emit(f"com.microsoft.{name}", [x, skip, *rows], outputs, epsilon=0.5)
    g.values += filter(None, outputs)


def contrib_product(g):
    x = g.pick(lambda value: has_rows(value) and value.rank > 1)
    depth, columns, transposed = x.dims[-1][0], g.random.choice([1, 5, 16]), g.chance(0.5)
    inputs = [x, g.weights([columns, depth] if transposed else [depth, columns], x.dtype, depth**-0.5)]
    dims, options = (*x.dims[:-1], fixed(columns)), {"transB": int(transposed), "alpha": g.random.choice([1.0, 0.5])}
    if x.rank > 2:
        g.op("com.microsoft.FusedMatMul", inputs, dims, **options)
    else:
        inputs.append(g.weights([columns], x.dtype))
        g.op("com.microsoft.FusedGemm", inputs, dims, activation="LeakyRelu", activation_alpha=0.3, **options)


def contrib_group_norm(g):
    x = g.pick(lambda value: value.dtype == "float32" and value.rank == 4 and is_fixed(value.dims[1]))
    is_last = has_rows(x) and g.chance(0.5)
    channels = x.dims[3 if is_last else 1][0]
    need(channels > 0)
    options = {"groups": math.gcd(channels, 4), "channels_last": int(is_last), "activation": int(g.chance(0.5))}
    g.op("com.microsoft.GroupNorm", [x, *(g.weights([channels], x.dtype) for _ in range(2))], epsilon=0.5, **options)


PATTERNS = [
    *[gelu, silu, hard_swish, layer_norm, layer_norm, log_softmax, flattened_gemm, flattened_gemm, flattened_transpose],
    *[einsum, redundant, twins, expanded_operand, half_precision],
    *[contrib_gelu, contrib_skip_norm, contrib_product, contrib_group_norm],
]
