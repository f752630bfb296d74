"""Products, convolutions and attention against the plain kernels, on seeded random shapes."""

import numpy as np
import pytest
from gpu_support import ENGINE, EXACT, TYPES, assert_like_plain, emulated_only, kernels, normal, on_gpu, plain

from support import Level, assert_same, parse, relative_l2


def layers(kind, rng, depth, columns, activation="Gelu"):
    """The middle product lies in the arena, so a library may take it."""
    text = f"""({kind}[rows,{depth}] x) => ({kind}[rows,{columns}] y) {{
        p = MatMul(x, w0) a = Add(p, b0) h = {activation}(a)
        q = MatMul(h, w1) b = Add(q, b1) r = Add(b, h) g = Relu(r)
        y = Gemm<transB=1>(g, w2, b0) }}"""
    sizes = {
        "w0": (depth, columns),
        "w1": (columns, columns),
        "w2": (columns, columns),
        "b0": (columns,),
        "b1": (columns,),
    }
    return parse(
        text, **{name: normal(rng, *shape, dtype=TYPES[kind], scale=shape[0] ** -0.5) for name, shape in sizes.items()}
    )


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("depth", "columns", "rows"), [(200, 136, 300), (37, 19, 21)])
def test_products_with_epilogues(kind, depth, columns, rows):
    rng = np.random.default_rng(depth)
    opened = assert_like_plain(layers(kind, rng, depth, columns), {"x": normal(rng, rows, depth, dtype=TYPES[kind])})
    assert kernels(opened) == ["matmul"] * 3


@pytest.mark.parametrize(("rows", "columns"), [(300, 136), (400, 40), (60, 200), (400, 24), (60, 72), (90, 24), (5, 8)])
def test_every_tile(rows, columns):
    rng = np.random.default_rng(rows)
    model = parse(
        f"(float16[n,424] x) => (float16[n,{columns}] y) {{ y = MatMul(x, w) }}",
        w=normal(rng, 424, columns, dtype=np.float16),
    )
    assert_like_plain(model, {"x": normal(rng, rows, 424, dtype=np.float16)})


@pytest.mark.parametrize(
    "inner",
    ["d = Div(p, root) t = Erf(d)", "c = Pow(p, three) m = Mul(c, small) s = Add(p, m) d = Mul(s, slope) t = Tanh(d)"],
)
def test_a_gelu_with_float16_constants_joins_its_product(inner):
    rng = np.random.default_rng(0)
    numbers = {"root": 2**0.5, "three": 3, "small": 0.044715, "slope": (2 / np.pi) ** 0.5, "one": 1, "half": 0.5}
    body = f"p = MatMul(x, w) {inner} u = Add(t, one) v = Mul(p, u) y = Mul(v, half)"
    constants = {name: np.float16(value) for name, value in numbers.items() if name in body}
    model = parse(
        f"(float16[5,8] x) => (float16[5,8] y) {{ {body} }}", w=normal(rng, 8, 8, dtype=np.float16), **constants
    )
    assert kernels(assert_like_plain(model, {"x": normal(rng, 5, 8, dtype=np.float16)})) == ["matmul"]


def test_tf32_is_the_default_and_is_reported():
    rng = np.random.default_rng(0)
    model = parse("(float[64,512] x) => (float[64,64] y) { y = MatMul(x, w) }", w=np.abs(normal(rng, 512, 64)))
    feed = {"x": np.abs(normal(rng, 64, 512))}
    opened = on_gpu(model, {})
    assert (opened.report()["gpu"]["precision"], on_gpu(model).report()["gpu"]["precision"]) == ("tf32", "fp32")
    # Cutting the factors' low bits off, instead of rounding them, would give 7e-4.
    assert 1e-6 < relative_l2(opened.run(None, feed)[0], plain(model).run(None, feed)[0]) < 1e-4


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2, 3, 5, 7), (3, 7, 4)),
        ((7,), (2, 7, 3)),
        ((2, 5, 7), (7,)),
        ((4, 8, 16), (4, 16, 8)),
        ((2, 1, 4, 8), (3, 8, 4)),
    ],
)
def test_batches_broadcast(a, b):
    rng = np.random.default_rng(1)
    model = parse(
        f"(float{list(a)} a, float{list(b)} b) => (float[] y) {{ m = Neg(a) n = Neg(b) p = MatMul(m, n) y = Neg(p) }}"
    )
    assert_like_plain(model, {"a": normal(rng, *a), "b": normal(rng, *b)})


@pytest.mark.parametrize("c", [(), (8,), (12, 1), (12, 8)])
def test_gemm_with_all_attributes(c):
    rng = np.random.default_rng(2)
    text = f"""(float[16,12] a, float[8,16] b, float{list(c) or ""} c) => (float[] y) {{
        m = Neg(a) n = Neg(b) d = Neg(c) p = Gemm<transA=1, transB=1, alpha=0.5, beta=-2.0>(m, n, d) y = Neg(p) }}"""
    feed = {"a": normal(rng, 16, 12), "b": normal(rng, 8, 16), "c": normal(rng, *c)}
    assert_like_plain(parse(text), feed, level=Level.ORT_DISABLE_ALL)


def convolution(seed, kind, op, channels, outputs, groups, axes):
    rng = np.random.default_rng(seed)
    kernel, strides, dilations = (rng.integers(1, top, axes).tolist() for top in (4, 3, 3))
    pads = [int(rng.integers(0, size)) for size in kernel * 2]
    attributes = f"group={groups}, strides={strides}, dilations={dilations}, pads={pads}"
    text = f"""({kind}[{",".join("?" * (axes + 2))}] x) => ({kind}[] y) {{
        c = {op}<{attributes}>(x, w, b) s = Sigmoid(c) y = Mul(c, s) }}"""
    sides = (outputs, channels // groups) if op == "Conv" else (channels, outputs // groups)
    weights = {
        "w": normal(rng, *sides, *kernel, dtype=TYPES[kind], scale=0.3),
        "b": normal(rng, outputs, dtype=TYPES[kind]),
    }
    return parse(text, **weights), {"x": normal(rng, 2, channels, *rng.integers(5, 8, axes), dtype=TYPES[kind])}


@pytest.mark.parametrize(
    "case",
    [
        ("float16", "Conv", 3, 16, 1, 2),
        ("float16", "Conv", 24, 20, 1, 2),
        ("float16", "Conv", 32, 16, 2, 2),
        ("float16", "Conv", 24, 24, 24, 2),
        ("float", "Conv", 6, 6, 6, 1),
        ("float", "Conv", 6, 9, 3, 3),
        ("float", "ConvTranspose", 8, 6, 2, 2),
        ("bfloat16", "ConvTranspose", 16, 8, 1, 1),
    ],
    ids=str,
)
def test_convolutions(case):
    for seed in range(4):
        assert_like_plain(*convolution(seed, *case))


def residual_block(kind, rng, side=6):
    text = f"""({kind}[n,16,h,w] x) => ({kind}[n,16,h,w] y) {{
        a = Conv(x, w0, b) r = Relu(a)
        c = Conv<pads=[1,1,1,1]>(r, w1, b) s = Add(c, r) t = Relu(s)
        d = Conv<pads=[1,0,1,0], group=2>(t, w2, b) e = HardSwish(d) f = Add(e, t)
        g = Conv(f, w0, b) h = Tanh(g) i = Add(h, f)
        y = Conv(i, w0) }}"""
    sizes = {"w0": (16, 16, 1, 1), "w1": (16, 16, 3, 3), "w2": (16, 8, 3, 1), "b": (16,)}
    model = parse(text, **{name: normal(rng, *shape, dtype=TYPES[kind], scale=0.2) for name, shape in sizes.items()})
    return model, {"x": normal(rng, 1, 16, side, side, dtype=TYPES[kind])}


@pytest.mark.parametrize("kind", ["float", "float16"])
@pytest.mark.parametrize("family", ["generated", "cuBLASLt", "cuDNN fused", "cuDNN engine"])
def test_each_family_of_candidates(kind, family, monkeypatch):
    monkeypatch.setenv("TENSPEED_GPU_CANDIDATES", family)
    model, feed = residual_block(kind, np.random.default_rng(3))
    opened = assert_like_plain(model, feed, provider=ENGINE, options=EXACT | profile_of(feed))
    assert any(choice["kernel"].startswith(family) for choice in opened.report()["gpu"]["choices"])


def profile_of(feed):
    shapes = ",".join(f"{name}:{'x'.join(map(str, x.shape))}" for name, x in feed.items())
    return {f"trt_profile_{which}_shapes": shapes for which in ("min", "opt", "max")}


@emulated_only
def test_a_wrong_candidate_loses_however_fast_it_is(driver):
    model, feed = residual_block("float16", np.random.default_rng(3))
    driver.library.emulator_break_libraries(True)
    try:
        opened = assert_like_plain(model, feed, provider=ENGINE, options=profile_of(feed))
    finally:
        driver.library.emulator_break_libraries(False)
    assert {choice["kernel"].split()[0] for choice in opened.report()["gpu"]["choices"]} == {"generated"}


@emulated_only
def test_exhaustive_search_times_each_new_shape_once(driver):
    model, feed = residual_block("float16", np.random.default_rng(3))
    opened = assert_like_plain(model, feed, options={"cudnn_conv_algo_search": "EXHAUSTIVE"})
    for x, is_new in ((feed["x"], False), (feed["x"][:, :, :4], True)):
        with driver.counting("graphs") as counts:
            opened.run(None, {"x": x})
        assert (counts["graphs"] > 0) == is_new


@emulated_only
def test_an_older_gpu_gets_kernels_that_it_can_run():
    rng = np.random.default_rng(0)
    for kind in ("float", "float16"):
        feed = {"x": normal(rng, 300, 40, dtype=TYPES[kind])}
        opened = assert_like_plain(layers(kind, rng, 40, 136), feed, options={"device_id": 1})
        assert opened.report()["gpu"]["precision"] == "fp32"


@pytest.mark.parametrize(
    ("kind", "bits", "block", "zeros"),
    [("float", 4, 32, None), ("float16", 4, 16, "packed"), ("float16", 8, 64, "float")],
)
def test_block_weights(kind, bits, block, zeros):
    rng = np.random.default_rng(bits)
    depth, columns, dtype = 600, 21, TYPES[kind]
    blocks = -(-depth // block)
    weights = {
        "w": rng.integers(0, 256, (columns, blocks, block * bits // 8), np.uint8),
        "s": normal(rng, columns * blocks, dtype=dtype, scale=2.0**-bits / 8),
        "b": normal(rng, columns, dtype=dtype),
    }
    if zeros:
        packed = rng.integers(0, 256, columns * -(-blocks * bits // 8), np.uint8)
        weights["z"] = packed if zeros == "packed" else normal(rng, columns * blocks, dtype=dtype, scale=50)
    node = f"""com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, block_size={block}>
        (x, w, s, {"z" if zeros else ""}, , b)"""
    model = parse(f"({kind}[n,{depth}] x) => ({kind}[n,{columns}] y) {{ y = {node} }}", **weights)
    assert_like_plain(model, *({"x": normal(rng, rows, depth, dtype=dtype)} for rows in (1, 3, 13)))


@pytest.mark.parametrize(
    ("kind", "depth"), [("float", 20), ("float16", 64), ("float16", 24), ("float16", 10), ("bfloat16", 32)]
)
def test_attention_with_a_mask(kind, depth):
    text = f"""({kind}[n,s,2,{depth}] q, {kind}[n,t,2,{depth}] k, {kind}[n,t,2,{depth}] v, {kind}[n,1,1,t] mask)
        => ({kind}[] y) {{
        qt = Transpose<perm=[0,2,1,3]>(q) kt = Transpose<perm=[0,2,3,1]>(k) vt = Transpose<perm=[0,2,1,3]>(v)
        p = MatMul(qt, kt) c = Mul(p, scale) m = Add(c, mask) w = Softmax(m)
        o = MatMul(w, vt) y = Transpose<perm=[0,2,1,3]>(o) }}"""
    rng, dtype = np.random.default_rng(depth), TYPES[kind]
    feeds = []
    for queries, keys in ((70, 150), (1, 5)):
        feed = {
            name: normal(rng, 2, length, 2, depth, dtype=dtype)
            for name, length in (("q", queries), ("k", keys), ("v", keys))
        }
        mask = normal(rng, 2, 1, 1, keys, dtype=dtype)
        mask[0, ..., : keys - 2] = -np.inf
        feeds.append(feed | {"mask": mask})
    assert kernels(assert_like_plain(parse(text, scale=dtype(depth**-0.5)), *feeds)) == ["attention"]


def decoder_step(kind, attributes, depth=16):
    cache = f"{kind}[n,2,?,{depth}]"
    angles = np.arange(200)[:, None] / 100 ** np.linspace(0, 1, depth // 2)
    text = f"""({kind}[n,s,{8 * depth}] x, {cache} k, {cache} v, int32[n] last, int32 total)
        => ({kind}[] y, {cache} k2, {cache} v2) {{
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, {attributes}>
            (x, , , k, v, last, total, cos, sin) }}"""
    return parse(text, cos=np.cos(angles).astype(TYPES[kind]), sin=np.sin(angles).astype(TYPES[kind]))


@pytest.mark.parametrize("kind", ["float", "float16"])
@pytest.mark.parametrize(
    "attributes", ["do_rotary=1", "do_rotary=1, rotary_interleaved=1, local_window_size=9, softcap=2.0"]
)
def test_grouped_attention(kind, attributes):
    rng, dtype = np.random.default_rng(4), TYPES[kind]
    model = decoder_step(kind, attributes)
    opened, oracle = on_gpu(model), plain(model)
    for tokens, past, last, total in ((70, 0, [69, 40], 70), (1, 140, [140, 99], 141), (3, 150, [20, 7], 21)):
        feed = {name: normal(rng, 2, 2, past, 16, dtype=dtype) for name in "kv"}
        feed |= {
            "x": normal(rng, 2, tokens, 128, dtype=dtype),
            "last": np.int32(last),
            "total": np.array(total, np.int32),
        }
        assert_same(opened.run(None, feed), oracle.run(None, feed), where=f"{tokens} after {past}")
