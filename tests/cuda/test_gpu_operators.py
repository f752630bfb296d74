"""Each kind of kernel but the products, against the plain one on seeded random shapes."""

import numpy as np
import pytest
from gpu_support import TYPES, assert_like_plain, kernels, normal, on_gpu

import tenspeed
from support import Level, parse

SEEDS = range(4)


def ints(*values):
    return np.array(values, np.int64)


def model_of(body, inputs, outputs="float y", **initializers):
    """The inputs are declared by rank alone, and the outputs by type."""
    given = ", ".join(f"{kind}[{','.join('?' * rank)}] {name}" for name, (kind, rank) in inputs.items())
    results = ", ".join(each.replace(" ", "[] ") for each in outputs.split(", "))
    return parse(f"({given}) => ({results}) {{ {body} }}", **initializers)


def images(dtype=np.float32, rank=4, least=1):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        yield {
            "x": normal(rng, rng.integers(1, 3), (1, 3, 8, 20)[seed], *rng.integers(least, 12, rank - 2), dtype=dtype)
        }


UNARY = "Abs Acos Asinh Atan Ceil Celu Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Tanh ThresholdedRelu"  # noqa: E501


def test_functions_of_one_element_with_nan_and_infinity():
    # A pair of each kind in one loop keeps the number of kernels small.
    names = UNARY.split()
    x = np.concatenate([np.linspace(-6, 6, 45), [0, np.nan, 1e-8]]).astype(np.float32)
    for first in range(0, len(names), 5):
        some = names[first : first + 5]
        body = " ".join(f"v{i} = {name}(x) c{i} = Equal(k, n{i})" for i, name in enumerate(some))
        body += " s0 = Neg(v0) " + " ".join(f"s{i} = Where(c{i}, v{i}, s{i - 1})" for i in range(1, 5)) + " y = Neg(s4)"
        model = model_of(body, {"x": ("float", 1), "k": ("int64", 1)}, **{f"n{i}": np.int64(i) for i in range(5)})
        assert_like_plain(model, *({"x": x, "k": np.full(x.shape, k)} for k in range(5)))


@pytest.mark.parametrize("kind", TYPES)
def test_arithmetic_broadcasts_and_follows_views(kind):
    body = (
        "t = Transpose<perm=[2,0,1]>(a) s = Slice(b, first, last, axis, step) p = Mul(t, s) q = Sub(p, c) y = Max(q, t)"
    )
    model = model_of(
        body,
        {"a": (kind, 3), "b": (kind, 2), "c": (kind, 3)},
        f"{kind} y",
        first=ints(-1),
        last=ints(-99),
        axis=ints(1),
        step=ints(-1),
    )
    feeds = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        i, j, k = rng.integers(1, 20, 3) if seed else (2, 16, 8)
        shapes = {"a": (i, j, k), "b": (1, j), "c": (k, 1, 1)}
        feeds.append({name: normal(rng, *shape, dtype=TYPES[kind]) for name, shape in shapes.items()})
    assert kernels(assert_like_plain(model, *feeds)) == ["elementwise"]


def test_integers_wrap_truncate_and_cast_as_defined():
    body = """i = Cast<to=6>(x) q = Div(i, d) m = Mod(i, d) f = Mod<fmod=1>(i, d)
        p = Mul(i, i) s = Add(q, m) t = Sub(f, p)
              y = Add(s, t) z = Cast<to=2>(x)"""
    model = model_of(body, {"x": ("float", 1), "d": ("int32", 1)}, "int32 y, uint8 z")
    x = np.float32([-0.2, 7.9, -7.9, 3e9, -3e9, np.nan, 300, -1, 70000])
    assert_like_plain(model, {"x": x, "d": np.int32([3, -3, 3, 7, 5, 2, -7, 1, 9])})


MOVES = {
    "concat": "a = Relu(x) t = Neg(x) y = Concat<axis=1>(a, x, t, a)",
    "tile": "y = Tile(x, repeats)",
    "reflect": 'y = Pad<mode="reflect">(x, pads)',
    "wrap": 'y = Pad<mode="wrap">(x, pads)',
    "edge": 'y = Pad<mode="edge">(x, pads)',
    "constant": "y = Pad(x, pads, half)",
    "nearest": "y = Resize(x, , scales)",
    "linear": 'y = Resize<mode="linear">(x, , scales)',
    "cubic": 'y = Resize<mode="cubic", antialias=1>(x, , scales)',
    "blocks": 't = Tile(x, four) d = DepthToSpace<blocksize=2, mode="CRD">(t) y = SpaceToDepth<blocksize=2>(d)',
    "triangle": "y = Trilu<upper=0>(x, one)",
    "gather": "y = Gather<axis=2>(x, indices)",
    "elements": """i = ArgMax<axis=3>(x) g = GatherElements<axis=3>(x, i) n = Neg(g)
        y = ScatterElements<axis=3>(x, i, n)""",
    "tuples": "g = GatherND(x, tuples) n = Neg(g) y = ScatterND(x, tuples, n)",
    "running_sum": "y = CumSum<reverse=1, exclusive=1>(x, two)",
    "top_k": "v, i = TopK<axis=2>(x, k) f = Cast<to=1>(i) y = Concat<axis=0>(v, f)",
    "positions": "n = Size(x) r = Range(zero, n, one) s = Shape(x) f = Cast<to=1>(r) m = Reshape(f, s) y = Add(x, m)",
    "softmax": "a = Softmax<axis=1>(x) y = LogSoftmax(a)",
    "unit_norm": "y = LpNormalization<axis=2>(x)",
    "sums": "a = ReduceSum(x, axes) b = ReduceMax(x, axes) c = ReduceLogSumExp(x, axes) y = Concat<axis=0>(a, b, c)",
    "mean": "y = ReduceMean<keepdims=0>(x)",
    "max_pool": "y = MaxPool<kernel_shape=[3,2], strides=[2,1], pads=[1,0,1,1], dilations=[1,2], ceil_mode=1>(x)",
    "average": "y = AveragePool<kernel_shape=[3,3],strides=[2,2],pads=[1,1,1,1],ceil_mode=1,count_include_pad=1>(x)",
    "global": "p = MaxPool<kernel_shape=[1,1]>(x) y = GlobalAveragePool(p)",
    "instance_norm": "g = ReduceMax<keepdims=0>(x, others) y = InstanceNormalization(x, g, g)",
    "batch_norm": "g = ReduceL2<keepdims=0>(x, others) y = BatchNormalization(x, g, g, g, g)",
}
CONSTANTS = {
    "repeats": ints(2, 1, 3, 2),
    "four": ints(1, 4, 1, 1),
    "pads": ints(0, 1, 2, -1, 1, 0, 7, 3),
    "half": np.float32(0.5),
    "scales": np.float32([1, 1, 2, 0.6]),
    "indices": ints([0, -1], [2, 1]),
    "tuples": ints([0, 0, 1], [-1, 0, 2]),
    "axes": ints(1, 3),
    "others": ints(0, 2, 3),
    "k": ints(3),
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64(2),
}


@pytest.mark.parametrize("name", MOVES)
def test_operators_on_images(name):
    used = {key: value for key, value in CONSTANTS.items() if key in MOVES[name]}
    assert_like_plain(model_of(MOVES[name], {"x": ("float", 4)}, **used), *images(least=3))


@pytest.mark.parametrize("name", ["concat", "linear", "softmax", "max_pool", "global", "instance_norm"])
def test_operators_on_float16_images(name):
    used = {key: value for key, value in CONSTANTS.items() if key in MOVES[name]}
    assert_like_plain(model_of(MOVES[name], {"x": ("float16", 4)}, "float16 y", **used), *images(np.float16, least=3))


@pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])
def test_empty_tensors(level):
    body = """a = Relu(x) c = Concat<axis=0>(a, w) s = ReduceSum(x, axis) p = MatMul(x, square)
        t = Transpose(p) m = MatMul(t, x) r = Add(c, s) y = MatMul(r, m)"""
    model = model_of(
        body, {"x": ("float", 2)}, w=np.ones((2, 4), np.float32), axis=ints(0), square=np.eye(4, dtype=np.float32)
    )
    assert_like_plain(model, {"x": np.zeros((0, 4), np.float32)}, {"x": np.ones((1, 4), np.float32)}, level=level)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("width", [5, 768, 3000])
def test_layer_norm(kind, width):
    rng = np.random.default_rng(width)
    scale, bias, x = (normal(rng, *shape, width, dtype=TYPES[kind]) for shape in ((), (), (3, 7)))
    assert_like_plain(
        model_of("y = LayerNormalization(x, s, b)", {"x": (kind, 3)}, f"{kind} y", s=scale, b=bias), {"x": x}
    )


def test_norms_keep_their_digits():
    model = model_of("y = LayerNormalization(x, s)", {"x": ("float", 1)}, s=np.ones(4, np.float32))
    (y,) = on_gpu(model).run(None, {"x": np.float32([40000, 40001, 40002, 40003])})
    np.testing.assert_allclose(y, [-1.34164, -0.44721, 0.44721, 1.34164], atol=1e-4)
    model = model_of(
        "y = SimplifiedLayerNormalization(x, s)", {"x": ("float16", 1)}, "float16 y", s=np.ones(768, np.float16)
    )
    assert (on_gpu(model).run(None, {"x": np.full(768, 20000, np.float16)})[0] == 1).all()


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    rng = np.random.default_rng(0)
    body = (
        f"y = com.microsoft.RotaryEmbedding<interleaved={interleaved}, num_heads=3, rotary_embedding_dim=6>(x, p, c, s)"
    )
    model = model_of(body, {"x": ("float", 3), "p": ("int64", 2)}, c=normal(rng, 9, 3), s=normal(rng, 9, 3))
    x = normal(rng, 2, 5, 24)
    assert_like_plain(model, {"x": x, "p": rng.integers(0, 9, (2, 5))}, {"x": x, "p": ints([3])})


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression_and_non_zero(centred):
    body = f"""y = NonMaxSuppression<center_point_box={centred}>(b, s, most, iou, least)
        g = Greater(s, least) z = NonZero(g)"""
    model = model_of(
        body,
        {"b": ("float", 3), "s": ("float", 3)},
        "int64 y, int64 z",
        most=ints(20),
        iou=np.float32([0.3]),
        least=np.float32([0.6]),
    )
    rng = np.random.default_rng(centred)
    # Scores that tie, more boxes than threads, and none at all.
    feeds = [
        {"b": rng.random((2, count, 4), np.float32), "s": rng.random((2, 3, count), np.float32).round(2) * top}
        for count, top in ((700, 1), (9, 1), (9, 0))
    ]
    assert assert_like_plain(model, *feeds).report()["copies"] == []


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Gather(x, i)", r"node .*Gather.*: index 7 is out of range for size 3"),
        ("z = Sub(i, i) y = Div(i, z)", "integer division by zero"),
    ],
)
def test_bad_data_names_its_node_and_leaves_the_session_usable(body, message):
    opened = on_gpu(model_of(body + " u = Neg(x)", {"x": ("int64", 1), "i": ("int64", 1)}, "int64 y, int64 u"))
    for _ in range(3):
        with pytest.raises(tenspeed.capi.onnxruntime_pybind11_state.InvalidArgument, match=message):
            opened.run(None, {"x": ints(1, 2, 3), "i": ints(0, 7)})
    assert opened.run(["u"], {"x": ints(1, 2, 3), "i": ints()})[0].tolist() == [-1, -2, -3]
