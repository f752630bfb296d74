"""What a fixed plan for fixed shapes cannot do."""

import concurrent.futures
import os
import threading

import numpy as np
import onnx
import pytest

import tenspeed
from support import LEVELS, assert_same, parse, run_at_every_level, run_in_ort, session


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def agree_with_ort(model, feeds):
    """One session for each level serves all the feeds, twice, so that plans are both made and reused."""
    expected = [run_in_ort(model, feed) for feed in feeds]
    for level in LEVELS:
        opened = session(model, level)
        for feed, wanted in 2 * list(zip(feeds, expected, strict=True)):
            outputs = opened.run(None, feed)
            assert_same(outputs[0] if len(outputs) == 1 else outputs, wanted, where=level.name)


def test_if_reads_captured_values_and_shared_weights():
    model = parse(
        """(bool c, float[n,8] x) => (float[?,?] y) {
            h = Relu(x)
            b = If(c) <then_branch = t () => (float[?,?] a) { a = MatMul(h, w) },
                       else_branch = e () => (float[?,?] z) { p = MatMul(x, w)  z = Concat<axis=0>(p, p) }>
            y = Tanh(b)
        }""",
        w=floats(8, 5),
    )
    agree_with_ort(model, [{"c": np.array(c), "x": floats(n, 8)} for n in (3, 1, 0) for c in (True, False)])


def test_loop_carries_scans_and_captures_through_a_nested_if():
    model = parse(
        """(int64 turns, float[n] x, float limit) => (float[?] last, float[?,?] all, float[?] grown) {
            step = Abs(x)
            go = Constant<value = bool {1}>()
            last, grown, all = Loop(turns, go, x, x) <body = body (int64 i, bool keep, float[?] v, float[?] g)
                    => (bool more, float[?] next, float[?] longer, float[?] seen) {
                odd_i = Mod(i, two)
                odd = Cast<to=9>(odd_i)
                next = If(odd) <then_branch = t () => (float[?] a) { a = Add(v, step) },
                                else_branch = e () => (float[?] b) { b = Add(v, one) }>
                total = ReduceSum<keepdims=0>(next)
                more = Less(total, limit)
                longer = Concat<axis=0>(g, next)
                seen = Neg(next)
            }>
        }""",
        one=np.float32(1),
        two=np.int64(2),
    )
    cases = [(5, 3, 1e9), (50, 4, 20), (1, 2, 0)]
    feeds = [{"turns": np.array(t), "x": floats(n), "limit": np.array(limit, np.float32)} for t, n, limit in cases]
    agree_with_ort(model, feeds)
    last, seen, grown = run_at_every_level(model, {**feeds[0], "turns": np.array(0)})
    assert last.tolist() == grown.tolist() == feeds[0]["x"].tolist()
    assert seen.size == 0


def test_loop_counter_decides_a_shape():
    model = parse(
        """(int64 turns, float[n] x) => (float[?] sums) {
            sums = Loop(turns, "") <body = body (int64 i, bool keep) => (bool more, float total) {
                more = Identity(keep)
                end = Unsqueeze(i, zero)
                head = Slice(x, zero, end)
                total = ReduceSum<keepdims=0>(head)
            }>
        }""",
        zero=np.array([0]),
    )
    x = np.arange(1, 21, dtype=np.float32)
    assert run_at_every_level(model, turns=np.array(20), x=x).tolist() == [n * (n + 1) / 2 for n in range(20)]


def test_terminate_stops_an_endless_loop():
    model = parse("""(bool go) => (bool y) {
        y = Loop("", go, go) <body = b (int64 i, bool keep, bool v) => (bool more, bool w) {
            more = Or(keep, v)  w = Or(v, v)
        }>
    }""")
    opened, options = session(model), tenspeed.RunOptions()
    threading.Timer(0.05, lambda: setattr(options, "terminate", True)).start()
    with pytest.raises(Exception, match="terminate"):
        opened.run(None, {"go": np.array(True)}, options)
    assert not opened.run(None, {"go": np.array(False)})[0]


def test_nonzero_in_mid_graph():
    model = parse(
        """(float[n,6] x) => (float[?,4] y) {
            score = ReduceSum<keepdims=0>(x, one)
            positive = Greater(score, zero)
            found = NonZero(positive)
            rows = Reshape(found, flat)
            picked = Gather(x, rows)
            product = MatMul(picked, w)
            y = Relu(product)
        }""",
        one=np.array([1]),
        zero=np.float32(0),
        flat=np.array([-1]),
        w=floats(6, 4),
    )
    agree_with_ort(model, [{"x": x} for x in (floats(9, 6), floats(9, 6, seed=1), -np.ones((9, 6), np.float32))])


def test_non_max_suppression_in_mid_graph():
    model = parse(
        """(float[1,n,4] boxes, float[1,1,n] logits) => (float[1,?,4] kept) {
            scores = Sigmoid(logits)
            chosen = NonMaxSuppression<center_point_box=1>(boxes, scores, most, overlap, least)
            index = Gather<axis=1>(chosen, two)
            picked = Gather<axis=1>(boxes, index)
            kept = Mul(picked, overlap)
        }""",
        most=np.array([100]),
        overlap=np.array([0.3], np.float32),
        least=np.array([0.6], np.float32),
        two=np.int64(2),
    )
    agree_with_ort(model, [{"boxes": np.abs(floats(1, n, 4)), "logits": floats(1, 1, n, seed=n)} for n in (40, 7, 1)])


def test_an_input_value_decides_a_shape():
    model = parse("(float[12] x, int64[2] shape) => (float[?,?] y) { r = Reshape(x, shape)  y = Softmax(r) }")
    agree_with_ort(model, [{"x": floats(12), "shape": np.array(shape)} for shape in ([3, 4], [4, 3], [-1, 1])])


def test_empty_tensors_and_scalars():
    model = parse(
        """(float[n,k] a, float[k,m] b, float s) => (float[?,?] y, float total) {
            p = MatMul(a, b)
            q = Add(p, s)
            y = Concat<axis=0>(q, p)
            all = ReduceSum<keepdims=0>(y)
            total = Mul(all, s)
        }"""
    )
    opened = session(model)
    for n, k, m in [(16, 0, 16), (0, 3, 2), (2, 3, 0), (2, 3, 4)]:
        a, b, s = floats(n, k), floats(k, m), np.array(2, np.float32)
        y = np.concatenate([a @ b + s, a @ b])
        assert_same(opened.run(None, {"a": a, "b": b, "s": s}), [y, np.array(y.sum() * s)])


def test_strings_and_sequences_are_values():
    model = parse(
        """(string[n] words, float[n] x, seq(float[?]) parts) => (string[?] picked, seq(float[?]) more, float[?] y) {
            twice = Concat<axis=0>(words, words)
            positive = Greater(x, zero)
            picked = Compress<axis=0>(twice, positive)
            doubled = Add(x, x)
            more = SequenceInsert(parts, doubled)
            joined = ConcatFromSequence<axis=0>(more)
            y = Relu(joined)
        }""",
        zero=np.float32(0),
    )
    words, x = np.array(["a", "żółw", ""], object), np.array([-1, 2, 3], np.float32)
    picked, more, y = run_at_every_level(model, words=words, x=x, parts=[np.array([-5, 5], np.float32)])
    assert picked.tolist() == ["żółw", ""]
    assert [part.tolist() for part in more] == [[-5, 5], [-2, 4, 6]]
    assert y.tolist() == [0, 5, 0, 4, 6]


@pytest.mark.parametrize("level", LEVELS)
def test_decoder_whose_cache_grows_by_a_token(level):
    model = parse(
        """(float[1,s,32] x, float[1,4,p,8] past_k, float[1,4,p,8] past_v)
                => (float[1,s,32] y, float[1,4,t,8] k, float[1,4,t,8] v) {
            q1 = MatMul(x, wq)  q2 = Reshape(q1, heads)  q = Transpose<perm=[0,2,1,3]>(q2)
            k1 = MatMul(x, wk)  k2 = Reshape(k1, heads)  k3 = Transpose<perm=[0,2,1,3]>(k2)
            v1 = MatMul(x, wv)  v2 = Reshape(v1, heads)  v3 = Transpose<perm=[0,2,1,3]>(v2)
            k = Concat<axis=2>(past_k, k3)
            v = Concat<axis=2>(past_v, v3)
            kt = Transpose<perm=[0,1,3,2]>(k)
            raw = MatMul(q, kt)  scores = Mul(raw, scale)  weights = Softmax(scores)
            mixed = MatMul(weights, v)  back = Transpose<perm=[0,2,1,3]>(mixed)  y = Reshape(back, merged)
        }""",
        **{name: floats(32, 32, seed=seed) / 6 for seed, name in enumerate(["wq", "wk", "wv"])},
        heads=np.array([0, 0, 4, 8]),
        merged=np.array([0, 0, 32]),
        scale=np.float32(0.35),
    )
    opened = session(model, level)
    feed = {"x": floats(1, 3, 32), "past_k": floats(1, 4, 0, 8), "past_v": floats(1, 4, 0, 8)}
    for token in range(20):
        y, k, v = opened.run(None, feed)
        assert k.shape == (1, 4, 3 + token, 8)
        assert_same([y, k, v], run_in_ort(model, feed))
        feed = {"x": y[:, -1:], "past_k": k, "past_v": v}


def test_declared_shapes_are_only_hints():
    model = parse(
        """(float[n] a, float[n] b, float[1] any) => (float[7,7] y, int64[1] size) <float[5] joined> {
            joined = Concat<axis=0>(a, b)
            size = Shape(joined)
            y = Mul(joined, any)
        }"""
    )
    model.graph.input[2].type.tensor_type.ClearField("shape")
    for factor in (np.array(2, np.float32), np.full((2, 1, 1), 2, np.float32)):
        y, size = run_at_every_level(model, a=np.ones(1, np.float32), b=np.ones(3, np.float32), any=factor)
        assert size.tolist() == [4]
        assert_same(y, np.ones(4, np.float32) * factor)


def test_a_chain_of_100_000_nodes():
    model = parse("(float[n] v0) => (float[n] v100000) { }", one=np.ones(1, np.float32))
    kinds = [("Add", ["one"]), ("Abs", []), ("Identity", []), ("Floor", [])]
    model.graph.node.extend(
        onnx.helper.make_node(kinds[i % 4][0], [f"v{i}", *kinds[i % 4][1]], [f"v{i + 1}"]) for i in range(100_000)
    )
    for level in (LEVELS[0], LEVELS[-1]):
        assert session(model, level).run(None, {"v0": np.zeros(3, np.float32)})[0].tolist() == [25_000] * 3


def test_outputs_share_memory_with_nothing():
    model = parse(
        """(float[4] x) => (float[4] same, float[4] a, float[2,2] b, float[2] fixed, int64[1] size) {
            same = Identity(x)  a = Neg(x)  b = Reshape(a, square)  fixed = Identity(w)  size = Shape(x)
        }""",
        square=np.array([2, 2]),
        w=np.ones(2, np.float32),
    )
    for level in LEVELS:
        opened, x = session(model, level), floats(4)
        arrays = [x, *opened.run(None, {"x": x}), *opened.run(None, {"x": x})]
        assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_a_failure_inside_a_run_names_the_node_and_leaves_the_session_usable():
    model = parse(
        "(float[n] x, int64[1] i, float[m] b) => (float[?] y) { g = Gather(x, i)  s = Add(x, b)  y = Mul(g, s) }"
    )
    opened, good = session(model), {"x": floats(3), "i": np.array([1]), "b": floats(3)}
    with pytest.raises(Exception, match=r"\(Gather\).*7"):
        opened.run(None, {**good, "i": np.array([7])})
    with pytest.raises(Exception, match=r"\(Add\).*\[3\] and \[2\]"):
        opened.run(None, {**good, "b": floats(2)})
    assert_same(opened.run(None, good)[0], good["x"][1] * (good["x"] + good["b"]))


def test_one_session_from_eight_threads():
    w = floats(64, 256)
    opened = session(parse("(float[n,64] x) => (float[n,256] y) { p = MatMul(x, w)  y = Relu(p) }", w=w))
    inputs = [floats(1 + i % 50, 64, seed=i) for i in range(400)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(lambda x: opened.run(None, {"x": x})[0], inputs))
    assert_same(outputs, [np.maximum(x @ w, 0) for x in inputs])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_run():
    opened = session(parse("(float[n,256] x) => (float[n,256] y) { y = MatMul(x, w) }", w=floats(256, 256)))
    feed = {"x": floats(200, 256)}
    expected = opened.run(None, feed)[0]
    if (child := os.fork()) == 0:
        os._exit(0 if np.array_equal(opened.run(None, feed)[0], expected) else 1)
    assert os.waitpid(child, 0)[1] == 0
