"""Seeded random graphs that mix views, kernels with layouts of their own, shape arithmetic and control flow."""

import contextlib
import math

import numpy as np
from graph_builder import FEEDS, ONE, GraphBuilder, UnfitError, declare, fixed, is_fixed, need, onnx_type
from onnx import helper

SIZES = [1, 2, 3, 4, 5, 8, 16, 17, 24, 35]
WIDTHS = [*SIZES, 512]  # rows of the last are spaced out in memory


def replaced(dims, axis, *new):
    return (*dims[:axis], *new, *dims[axis + 1 :])


def broadcast(a, b):
    """None if they do not match."""
    rank = max(len(a), len(b))
    pairs = list(zip((ONE,) * (rank - len(a)) + a, (ONE,) * (rank - len(b)) + b, strict=True))
    return tuple(y if x == ONE else x for x, y in pairs) if all(x == y or ONE in (x, y) for x, y in pairs) else None


def size_of(g, x, axis):
    """The size of an axis as an int64 [1], in one of the ways that exporters write it."""
    if g.chance(0.5):
        return g.op("Shape", [x], [ONE], "int64", offered=False, start=axis, end=axis + 1)
    shape = g.op("Shape", [x], [fixed(x.rank)], "int64", offered=g.chance(0.2))
    size = g.op("Gather", [shape, g.ints(axis)], [], offered=False)
    return g.op("Unsqueeze", [size, g.ints([0])], [ONE], offered=False)


def shape_from(g, parts):
    return g.op("Concat", parts, [fixed(len(parts))], offered=False, axis=0)


def transpose(g):
    x = g.pick(lambda value: value.rank > 1)
    perm = g.random.sample(range(x.rank), x.rank)
    g.op("Transpose", [x], [x.dims[axis] for axis in perm], moves=True, perm=perm)


def reshape(g):
    x = g.pick(lambda value: value.rank > 0)
    axis, dims = g.axis(x), x.dims
    sizes = [size_of(g, x, each) for each in range(x.rank)]
    factors = [factor for factor in (2, 3, 4) if all(size >= 0 and size % factor == 0 for size in dims[axis])]
    if factors and g.chance(0.6):
        factor = g.random.choice(factors)
        rest = g.op("Div", [sizes[axis], g.ints([factor])], offered=False)
        sizes[axis : axis + 1] = [g.ints([factor]), rest]
        dims = replaced(dims, axis, fixed(factor), g.combine(lambda size: size // factor, dims[axis]))
    else:
        need(axis + 1 < x.rank)
        sizes[axis : axis + 2] = [g.op("Mul", sizes[axis : axis + 2], offered=False)]
        dims = (*dims[:axis], g.combine(int.__mul__, *dims[axis : axis + 2]), *dims[axis + 2 :])
    g.op("Reshape", [x, shape_from(g, sizes)], dims, moves=True, allowzero=1)


def slice_(g):
    x = g.pick()
    axis = g.axis(x)
    start, end, step = g.random.choice([(1, 999, 1), (0, -1, 1), (0, 2, 1), (1, 999, 2), (-1, -99999, -1), (0, 1, 1)])
    dim = g.combine(lambda size: len(range(size)[start:end:step]), x.dims[axis])
    g.op("Slice", [x, *(g.ints([each]) for each in (start, end, axis, step))], replaced(x.dims, axis, dim), moves=True)


def split(g):
    x = g.pick()
    axis = g.axis(x, is_fixed)
    whole = x.dims[axis][0]
    first = g.random.choice([whole // 2, g.random.randint(0, whole)])
    parts = [g.fresh(replaced(x.dims, axis, fixed(size)), x.dtype, x.exact) for size in (first, whole - first)]
    g.emit("Split", [x, g.ints([first, whole - first])], parts, axis=axis)
    g.values += parts


def expand(g):
    x = g.pick()
    like = g.pick(lambda value: broadcast(x.dims, value.dims) not in (None, x.dims))
    shape = g.op("Shape", [like], [fixed(like.rank)], "int64", offered=False)
    g.op("Expand", [x, shape], broadcast(x.dims, like.dims), moves=True)


def squeeze(g):
    x = g.pick()
    if ONE in x.dims and g.chance(0.6):
        axis = g.axis(x, ONE.__eq__)
        g.op("Squeeze", [x, g.ints([axis])], replaced(x.dims, axis), moves=True)
    else:
        axis = g.random.randint(0, x.rank)
        g.op("Unsqueeze", [x, g.ints([axis])], (*x.dims[:axis], ONE, *x.dims[axis:]), moves=True)


def gather(g):
    x = g.pick()
    axis = g.axis(x, lambda dim: min(dim) > 0)
    least = min(x.dims[axis])
    index = g.ints(g.numbers.integers(-least, least, g.random.choice([(), (), (3,)])))
    g.op("Gather", [x, index], replaced(x.dims, axis, *index.dims), moves=True, axis=axis)


def concat(g):
    x = g.pick()
    axis = 1 if x.rank > 2 and g.chance(0.4) else g.axis(x)

    def fits(value):
        return (value.dtype, value.rank, replaced(value.dims, axis)) == (x.dtype, x.rank, replaced(x.dims, axis))

    parts = [x, *(g.pick(fits) for _ in range(g.random.randint(0, 3)))]
    g.random.shuffle(parts)
    dim = g.combine(lambda *sizes: sum(sizes), *(part.dims[axis] for part in parts))
    g.op("Concat", parts, replaced(x.dims, axis, dim), moves=True, axis=axis)


def unary(g, x=None):
    x = x or g.pick()
    names = ["Neg", "Abs", "Identity", *(["Relu", "Tanh", "Sigmoid", "Softsign"] if x.is_float else [])]
    name = g.random.choice([*names, "Silu"] if x.is_float else names)
    if name == "Silu":
        return g.op("Mul", [x, g.op("Sigmoid", [x], offered=g.chance(0.2))])
    return g.op(name, [x], moves=name in ("Neg", "Abs", "Identity", "Relu"))


def binary(g, x=None):
    x = x or g.pick()
    if g.chance(0.6):
        y = g.pick(lambda value: value != x and value.dtype == x.dtype and broadcast(x.dims, value.dims) is not None)
    else:
        dims = x.dims[g.random.randint(0, x.rank) :]
        y = g.weights([dim[0] if is_fixed(dim) and g.chance(0.6) else 1 for dim in dims], x.dtype)
    name = g.random.choice(["Add", "Add", "Sub", "Min", "Max", *(["Mul"] if x.is_float else [])])
    return g.op(name, g.random.sample([x, y], 2), broadcast(x.dims, y.dims))


def epilogue(g, x):
    for _ in range(g.random.randint(0, 3)):
        x = g.random.choice([unary, binary])(g, x)


def chain(g):
    epilogue(g, g.pick())


def cast(g):
    x = g.pick()
    dtype = g.random.choice(["float32", "int64", "int32", "int8"] if x.exact else ["float32"])
    if g.chance(0.3):
        dtype = "float64" if x.exact else dtype
    need(dtype != "int8" or not x.is_float)
    g.op("Cast", [x], dtype=dtype, moves=x.dtype != "float64", to=onnx_type(dtype))


def hide_type(g):
    """Through a sequence, so that the type is not known at load."""
    x = g.pick()
    sequence = g.op("SequenceConstruct", [x], offered=False, moves=True)
    g.op("SequenceAt", [sequence, g.ints(0)], moves=True)


def window(g, x):
    kernel, stride = g.random.choice([1, 3, 3, 2]), g.random.choice([1, 1, 2])
    pad, axes = kernel // 2, x.rank - 2
    need(all(min(dim) > 0 for dim in x.dims[2:]))
    dims = [g.combine(lambda size: (size + 2 * pad - kernel) // stride + 1, dim) for dim in x.dims[2:]]
    return dims, {"kernel_shape": [kernel] * axes, "strides": [stride] * axes, "pads": [pad] * 2 * axes}


def is_image(value):
    return value.is_float and 3 <= value.rank <= 5 and is_fixed(value.dims[1]) and value.dims[1][0] > 0


def conv(g):
    x = g.pick(is_image)
    dims, attributes = window(g, x)
    channels = x.dims[1][0]
    groups = g.random.choice([1, 1, channels, math.gcd(channels, 2)])
    outputs = channels if g.chance(0.5) else groups * g.random.choice(WIDTHS if groups < 3 else [1, 2])
    shape = [outputs, channels // groups, *attributes["kernel_shape"]]
    inputs = [x, g.weights(shape, x.dtype, math.prod(shape[1:]) ** -0.5)]
    inputs += [g.weights([outputs], x.dtype)] * g.chance(0.6)
    epilogue(g, g.op("Conv", inputs, [x.dims[0], fixed(outputs), *dims], group=groups, **attributes))


def pool(g):
    x = g.pick(is_image)
    dims, attributes = window(g, x)
    if g.chance(0.2):
        g.op("GlobalAveragePool", [x], x.dims[:2] + (ONE,) * len(dims))
    elif g.chance(0.2):
        dims = x.dims[:2] + tuple(g.combine(lambda size: 2 * size, dim) for dim in x.dims[2:])
        scales = g.constant(np.array([1, 1] + [2] * (x.rank - 2), np.float32))
        g.op("Resize", [x, None, scales], dims, mode=g.random.choice(["nearest", "linear"]))
    else:
        g.op(g.random.choice(["MaxPool", "AveragePool"]), [x], [*x.dims[:2], *dims], **attributes)


def linear(g):
    x = g.pick(lambda value: value.is_float and value.rank > 0 and is_fixed(value.dims[-1]))
    depth = x.dims[-1][0]
    columns = depth if g.chance(0.4) else g.random.choice(WIDTHS)
    dims, scale = (*x.dims[:-1], fixed(columns)), max(depth, 1) ** -0.5
    if x.rank == 2 and g.chance(0.5):
        inputs = [x, g.weights([columns, depth], x.dtype, scale), g.weights([columns], x.dtype)]
        epilogue(g, g.op("Gemm", inputs, dims, transB=1))
    else:
        epilogue(g, g.op("MatMul", [x, g.weights([depth, columns], x.dtype, scale)], dims))


def attention(g):
    q = g.pick(lambda value: value.is_float and value.rank > 1)
    k, v = (g.pick(lambda value: (value.dtype, value.dims) == (q.dtype, q.dims)) for _ in range(2))
    perm = [*range(q.rank - 2), q.rank - 1, q.rank - 2]
    k = g.op("Transpose", [g.op("Tanh", [k])], [k.dims[axis] for axis in perm], perm=perm)
    scores = g.op("MatMul", [q, k], (*q.dims[:-1], q.dims[-2]), offered=g.chance(0.2))
    scores = g.op("Mul", [scores, g.constant(np.array(0.1, q.dtype))], offered=False)
    g.op("MatMul", [g.op("Softmax", [scores], offered=g.chance(0.2)), v], v.dims)


def normalize(g):
    x = g.pick(lambda value: value.is_float and value.rank > 0)
    if g.chance(0.4):
        g.op("Softmax", [x], axis=g.axis(x))
    elif is_image(x) and g.chance(0.5):
        scale, bias, mean = (g.weights([x.dims[1][0]], x.dtype) for _ in range(3))
        g.op("BatchNormalization", [x, scale, bias, mean, g.constant(np.full(x.dims[1][0], 2, x.dtype))])
    else:
        need(is_fixed(x.dims[-1]) and x.dims[-1][0] > 0)
        rows = [g.weights([x.dims[-1][0]], x.dtype) for _ in range(g.random.randint(1, 2))]
        # A large epsilon keeps rounding from being magnified where a row is nearly constant.
        g.op("LayerNormalization", [x, *rows], epsilon=0.5)


def reduce(g):
    x = g.pick(lambda value: value.is_float and value.rank > 0)
    axes, keep = g.random.sample(range(x.rank), min(x.rank, g.random.randint(1, 2))), g.chance(0.6)
    has_elements = all(min(x.dims[axis]) > 0 for axis in axes)
    name = g.random.choice(["ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax"]) if has_elements else "ReduceSum"
    dims = [ONE if axis in axes else dim for axis, dim in enumerate(x.dims) if keep or axis not in axes]
    g.op(name, [x, g.ints(axes)], dims, keepdims=int(keep))


def nonzero(g):
    """Keeps some slices of a value, as the data of an input say."""
    x = g.pick()
    axis = g.axis(x, lambda dim: dim[0] >= 0)
    dim = g.unknown_dim(max(x.dims[axis]))
    found = g.op("NonZero", [g.input([x.dims[axis]], "int8")], [ONE, dim], "int64", offered=False)
    index = g.op("Squeeze", [found, g.ints([0])], [dim], offered=g.chance(0.2))
    g.op("Gather", [x, index], replaced(x.dims, axis, dim), moves=True, axis=axis)


@contextlib.contextmanager
def nested(g, inputs=()):
    need(g.depth < 2)
    outer = g.nodes, g.values
    g.nodes, g.values, g.depth = [], [*g.values, *inputs], g.depth + 1
    try:
        grow(g, g.random.randint(0, 4))
        yield
    finally:
        (g.nodes, g.values), g.depth = outer, g.depth - 1


def result_like(g, x):
    return g.op("Identity", [g.pick(lambda value: (value.dtype, value.dims) == (x.dtype, x.dims))])


def branch(g):
    x, branches = g.pick(), {}
    for name in ("then_branch", "else_branch"):
        with nested(g):
            result = result_like(g, x)
            branches[name] = helper.make_graph(g.nodes, name, [], [declare(result)])
    if g.chance(0.5):
        condition = g.input([], "bool", [np.array(g.chance(0.5)) for _ in range(FEEDS)])
    else:
        condition = g.op("Greater", [size_of(g, x, g.axis(x)), g.ints([3])], dtype="bool", offered=False)
    g.op("If", [condition], x.dims, x.dtype, **branches)


def loop(g):
    x = g.pick()
    index, go, carried = g.fresh([], "int64"), g.fresh([], "bool"), g.fresh(x.dims, x.dtype)
    with nested(g, [index, carried]):
        results = [g.op("Identity", [go], offered=False), result_like(g, x)]
        results.append(g.op("Identity", [g.pick(lambda value: all(dim[0] >= 0 for dim in value.dims))]))
        body = helper.make_graph(g.nodes, "body", [declare(index, []), declare(go, []), declare(carried)], [])
        body.output.extend(map(declare, results))
    turns = tuple(g.random.randint(1, 3) for _ in range(FEEDS))
    outputs = [g.fresh(x.dims, x.dtype), g.fresh([turns, *results[2].dims], results[2].dtype)]
    g.emit("Loop", [g.input([], "int64", list(map(np.array, turns))), None, x], outputs, body=body)
    g.values += outputs


VIEWS = [transpose, transpose, reshape, slice_, split, expand, squeeze, gather]
KERNELS = [concat, concat, concat, unary, binary, binary, chain, conv, conv, conv, pool, linear, linear, attention]
OTHERS = [normalize, normalize, reduce, cast, hide_type, nonzero, branch, loop]


def grow(g, count):
    for _ in range(count):
        with contextlib.suppress(UnfitError):
            g.random.choice(VIEWS + KERNELS + OTHERS if g.chance(0.7) else KERNELS)(g)


def random_model(seed):
    """A model, and feeds of several shapes for it."""
    g = GraphBuilder(seed)

    def varying(least, most):
        return tuple(g.random.randint(least, most) for _ in range(FEEDS))

    batch, height, width = varying(int(g.chance(0.85)), 2), varying(int(g.chance(0.85)), 9), varying(1, 12)
    channels = fixed(g.random.choice(SIZES))
    others = [[batch, height, channels], [height, channels], [batch, channels, width]]
    dims = [batch, channels, height, width] if g.chance(0.5) else g.random.choice(others)
    g.values += [g.input(dims, "float64" if g.chance(0.05) else "float32") for _ in range(g.random.randint(1, 2))]
    grow(g, g.random.randint(4, 30))
    return g.model(), g.feeds
