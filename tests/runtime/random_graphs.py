"""Seeded random graphs that mix views, kernels with layouts of their own, shape arithmetic and control flow."""

import contextlib
import math

import numpy as np
import onnx
from graph_builder import (
    FEEDS,
    ONE,
    GraphBuilder,
    UnfitError,
    broadcast,
    declare,
    fixed,
    is_fixed,
    need,
    onnx_type,
    replaced,
    reshaped,
    size_of,
)
from random_attention import ATTENTION
from random_patterns import PATTERNS
from random_quantized import QUANTIZED

SIZES = [1, 2, 3, 4, 5, 8, 16, 17, 24, 35]
WIDTHS = [*SIZES, 512]  # rows of the last are spaced out in memory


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
    reshaped(g, x, sizes, dims)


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
    index = [g.random.randrange(-least, least) for _ in range(3)]
    index = g.ints(index if g.chance(0.3) else index[0])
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
    if g.chance(0.3):
        g.op("CastLike", [x, g.input([], dtype)], dtype=dtype, moves=x.dtype != "float64")
    else:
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


def padded(g, x):
    need(all(min(dim) > 0 for dim in x.dims[2:]))
    pads = [0, int(g.misses("fold_conv_pad")), *(g.random.randint(0, 2) for _ in x.dims[2:])]
    dims = [
        g.combine(lambda size, pad=pad: size + 2 * pad, dim) if pad else dim
        for dim, pad in zip(x.dims, pads, strict=True)
    ]
    filling = g.constant(np.array(g.misses("fold_conv_pad"), x.dtype))
    return g.inner(
        "Pad",
        [x, g.ints(pads * 2), filling],
        dims,
        mode="edge" if min(x.dims[0]) > 0 and g.misses("fold_conv_pad") else "constant",
    )


def batch_norm(g, x):
    scale, bias, mean = (g.weights([x.dims[1][0]], x.dtype) for _ in range(3))
    return g.op("BatchNormalization", [x, scale, bias, mean, g.constant(np.full(x.dims[1][0], 2, x.dtype))])


def affine(g, x):
    if g.chance(0.3):
        return batch_norm(g, x)
    shape = [x.dims[1][0], *[1] * (x.rank - 2)]
    if is_fixed(x.dims[-1]) and g.misses("fold_conv_affine", 0.2):
        shape = [x.dims[-1][0]]
    name = g.random.choice(["Add", "Sub", "Mul", "Div"])
    numbers = g.elements(shape, x.dtype)
    inputs = [x, g.constant(numbers + np.sign(numbers) if name == "Div" else numbers)]
    return g.op(name, inputs[::-1] if name != "Div" and g.chance(0.3) else inputs, x.dims)


def conv(g):
    x = g.pick(is_image)
    if g.chance(0.15):
        x = padded(g, x)
    dims, attributes = window(g, x)
    channels = x.dims[1][0]
    groups = g.random.choice([1, 1, channels, math.gcd(channels, 2)])
    outputs = channels if g.chance(0.5) else groups * g.random.choice(WIDTHS if groups < 3 else [1, 2])
    if g.spoiler and groups == 1 and attributes["kernel_shape"] == [3, 3]:
        outputs = min(outputs, 15)  # too few for Winograd, which turns a whole tile into NaN for one NaN or infinity
    shape = [outputs, channels // groups, *attributes["kernel_shape"]]
    inputs = [x, g.weights(shape, x.dtype, math.prod(shape[1:]) ** -0.5)]
    inputs += [g.weights([outputs], x.dtype)] * g.chance(0.6)
    name = "Conv"
    if g.chance(0.1):
        name, attributes["activation"] = "com.microsoft.FusedConv", g.random.choice(["Relu", "Clip", "HardSigmoid"])
        if attributes["activation"] != "Relu":
            attributes["activation_params"] = [0.25, 0.75]
    y = g.op(name, inputs, [x.dims[0], fixed(outputs), *dims], group=groups, **attributes)
    epilogue(g, affine(g, y) if g.chance(0.25) else y)


def inverted_bottleneck(g):
    x = g.pick(lambda value: is_image(value) and value.rank == 4)
    dims, attributes = window(g, x)
    inputs, channels = x.dims[1][0], g.random.choice(SIZES)

    def convolve(x, shape, dims, **attributes):
        operands = [x, g.weights(shape, x.dtype, math.prod(shape[1:]) ** -0.5), g.weights(shape[:1], x.dtype)]
        return g.inner("Conv", operands[: g.random.randint(2, 3)], [x.dims[0], fixed(shape[0]), *dims], **attributes)

    y = convolve(x, [channels, inputs, 1, 1], x.dims[2:])
    y = unary(g, y) if g.chance(0.7) else y
    outputs = channels * (2 if g.misses("fuse_expansion", 0.2) else 1)
    g.values.append(convolve(y, [outputs, 1, *attributes["kernel_shape"]], dims, group=channels, **attributes))
    epilogue(g, g.values[-1])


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


def normalize(g):
    x = g.pick(lambda value: value.is_float and value.rank > 0)
    if g.chance(0.4):
        g.op("Softmax", [x], axis=g.axis(x))
    elif is_image(x) and g.chance(0.5):
        batch_norm(g, x)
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
    outer = g.graph, g.values
    g.graph, g.values, g.depth = onnx.GraphProto(name="nested"), [*g.values, *inputs], g.depth + 1
    try:
        grow(g, g.random.randint(0, 3))
        yield g.graph
    finally:
        (g.graph, g.values), g.depth = outer, g.depth - 1


def result_like(g, x):
    return g.op("Identity", [g.pick(lambda value: (value.dtype, value.dims) == (x.dtype, x.dims))])


def branch(g):
    x, branches = g.pick(), {}
    for name in ("then_branch", "else_branch"):
        with nested(g) as branches[name]:
            branches[name].output.append(declare(result_like(g, x)))
    if g.chance(0.5):
        condition = g.input([], "bool", [np.array(g.chance(0.5)) for _ in range(FEEDS)])
    else:
        condition = g.op("Greater", [size_of(g, x, g.axis(x)), g.ints([3])], dtype="bool", offered=False)
    g.op("If", [condition], x.dims, x.dtype, **branches)


def loop(g):
    x = g.pick()
    index, go, carried = g.fresh([], "int64"), g.fresh([], "bool"), g.fresh(x.dims, x.dtype)
    with nested(g, [index, carried]) as body:
        results = [g.op("Identity", [go], offered=False), result_like(g, x)]
        results.append(g.op("Identity", [g.pick(lambda value: all(dim[0] >= 0 for dim in value.dims))]))
        body.input.extend([declare(index, ()), declare(go, ()), declare(carried)])
        body.output.extend(map(declare, results))
    turns = tuple(g.random.randint(1, 3) for _ in range(FEEDS))
    outputs = [g.fresh(x.dims, x.dtype), g.fresh([turns, *results[2].dims], results[2].dtype)]
    g.emit("Loop", [g.input([], "int64", list(map(np.array, turns))), None, x], outputs, body=body)
    g.values += outputs


VIEWS = [transpose, transpose, reshape, slice_, split, expand, squeeze, gather]
KERNELS = [
    concat,
    concat,
    concat,
    unary,
    binary,
    binary,
    chain,
    conv,
    conv,
    conv,
    inverted_bottleneck,
    pool,
    linear,
    linear,
]
OTHERS = [normalize, normalize, reduce, cast, hide_type, nonzero, branch, loop]
MENUS = [
    VIEWS,
    VIEWS,
    KERNELS,
    KERNELS,
    KERNELS,
    KERNELS,
    OTHERS,
    OTHERS,
    PATTERNS,
    PATTERNS,
    PATTERNS,
    ATTENTION,
    QUANTIZED,
]


def grow(g, count):
    for _ in range(count):
        with contextlib.suppress(UnfitError):
            g.random.choice(g.random.choice(MENUS))(g)


def random_graph(seed):
    """A builder with a finished model, and feeds of several shapes for it."""
    g = GraphBuilder(seed)
    if g.is_large:
        batch, height, width = g.varying(1, 2), g.varying(20, 30), g.varying(30, 40)
        channels = fixed(g.random.choice([16, 24, 35]))
        dims = g.random.choice([[batch, channels, height, width], [height, width, channels]])
    else:
        batch, height = g.varying(int(g.chance(0.85)), 2), g.varying(int(g.chance(0.85)), 6)
        channels, width = fixed(g.random.choice(SIZES)), g.varying(1, 7)
        others = [[batch, height, channels], [height, channels], [batch, channels, width]]
        dims = [batch, channels, height, width] if g.chance(0.4) else g.random.choice(others)
    g.values += [g.input(dims, "float64" if g.chance(0.05) else "float32") for _ in range(g.random.randint(1, 2))]
    grow(g, g.random.randint(3, 8 if g.is_large else 16))
    g.finish()
    return g
