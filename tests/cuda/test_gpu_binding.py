"""Tensors that stay on the GPU, graphs, and the order of a run among the caller's streams."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_support import CPU, CUDA, EXACT, emulated_only, normal, on_gpu, plain, real_only, to_gpu
from test_gpu_products import decoder_step

import tenspeed
import tenspeed.gpu
from support import ROOT, assert_same, call, parse, session
from tenspeed import OrtValue

RNG = np.random.default_rng(0)
# Two branches that a graph may run side by side, with a library's product between our kernels.
MODEL = parse(
    """(float[n,8] x) => (float[n,16] y) {
        a = Sigmoid(x) p = MatMul(a, w) b = Softmax(x) c = Softmax<axis=0>(b) j = Concat<axis=1>(p, c) y = Tanh(j) }""",
    w=normal(RNG, 8, 8),
)


def frames(count, rows=5):
    return [normal(RNG, rows, 8) for _ in range(count)]


def expected(x):
    return plain(MODEL).run(None, {"x": x})[0]


def bound(opened, x, y=None):
    binding = opened.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_output("y", "cuda") if y is None else binding.bind_ortvalue_output("y", y)
    return binding


def run_options(**entries):
    options = tenspeed.RunOptions()
    for key, value in entries.items():
        options.add_run_config_entry(key.replace("tenspeed_", "tenspeed."), str(value))
    return options


def test_values_on_the_gpu():
    x = np.arange(6, dtype=np.int16).reshape(2, 3)
    value = to_gpu(x)
    assert (value.device_name(), value.shape(), value.data_type()) == ("cuda", [2, 3], "tensor(int16)")
    value.update_inplace(x.T + 1)
    other = OrtValue.ortvalue_from_shape_and_type([6], np.int16, "cuda")
    assert not other.numpy().any()
    other.update_inplace(value)
    assert other.numpy().tolist() == [1, 4, 2, 5, 3, 6]
    shared = OrtValue.from_dlpack(other)
    assert (shared.data_ptr(), shared.__dlpack_device__()) == (other.data_ptr(), (2, 0))
    del other
    assert shared.numpy().tolist() == [1, 4, 2, 5, 3, 6]


def test_a_graph_follows_new_pointers_and_earlier_outputs_stay():
    opened, xs, outputs = on_gpu(MODEL), frames(6), []
    values = [to_gpu(x) for x in xs]
    for value in values:
        binding = bound(opened, value)
        opened.run_with_iobinding(binding)
        outputs += binding.get_outputs()
    del opened, binding
    assert_same([output.numpy() for output in outputs], [expected(x) for x in xs])


def test_raw_pointers_may_be_misaligned_and_the_host_may_take_either_end():
    opened, (x,) = on_gpu(MODEL), frames(1)
    source, target = to_gpu(np.append(np.float32(0), x)), to_gpu(np.zeros(82, np.float32))
    binding = opened.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, x.shape, source.data_ptr() + 4)
    binding.bind_output("y", "cuda", 0, np.float32, (5, 16), target.data_ptr() + 4)
    opened.run_with_iobinding(binding)
    assert_same(target.numpy(), np.concatenate([[0], expected(x).ravel(), [0]], dtype=np.float32))
    binding.bind_cpu_input("x", -x)
    opened.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [expected(-x)])
    assert_same(opened.run(None, {"x": to_gpu(x)}), [expected(x)])


def test_a_session_on_the_cpu_takes_tensors_on_the_gpu():
    opened, (x,) = session(MODEL), frames(1)
    binding = bound(opened, to_gpu(x))
    opened.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == "cuda"
    assert_same(binding.copy_outputs_to_cpu(), [expected(x)])


def test_tensors_larger_than_the_pinned_buffers():
    model = parse("(float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")
    a, b = normal(RNG, 2, 2_300_000)
    np.testing.assert_array_equal(on_gpu(model).run(None, {"a": a, "b": b})[0], a - b)


@emulated_only
def test_a_steady_run_is_one_launch_with_no_copy_allocation_or_device_wide_wait(driver):
    opened, xs = on_gpu(MODEL), [to_gpu(x) for x in frames(2)]
    binding = bound(opened, xs[0])
    with driver.counting("graphs", "reordered nodes", "cuBLASLt calls") as counts:
        for _ in range(3):
            opened.run_with_iobinding(binding)
    assert counts["graphs"] == 1 and counts["reordered nodes"] > 0 and counts["cuBLASLt calls"] == 2
    quiet = (
        "allocations",
        "frees",
        "device synchronisations",
        "uploads",
        "downloads",
        "launches",
        "graphs",
        "host waits",
    )
    asynchronous = run_options(disable_synchronize_execution_providers=1)
    with driver.counting(*quiet, "graph launches") as counts:
        for i in range(10):
            binding.bind_ortvalue_input("x", xs[i % 2])
            opened.run_with_iobinding(binding, asynchronous)
    assert counts == dict.fromkeys(quiet, 0) | {"graph launches": 10}
    binding.synchronize_outputs()
    assert_same(binding.copy_outputs_to_cpu(), [expected(xs[1].numpy())])


@emulated_only
def test_host_tensors_go_through_pinned_memory_and_graphs_can_be_turned_off(driver):
    opened = on_gpu(MODEL, {"enable_cuda_graph": False})
    with driver.counting("pageable copies", "uploads", "downloads", "graphs") as counts:
        for x in frames(3):
            opened.run(None, {"x": x})
    assert counts == {"pageable copies": 0, "uploads": 3, "downloads": 3, "graphs": 0}


@emulated_only
def test_shape_arithmetic_causes_no_copy(driver):
    text = """(float[n,8] x) => (float[] y) {
        s = Shape(x) n = Gather(s, zero) f = Cast<to=1>(n) m = Mul(x, f)
        t = Concat<axis=0>(eight, n) y = Reshape(m, t) }"""
    model = parse(text, zero=np.int64([0]), eight=np.int64([8]))
    opened = on_gpu(model)
    assert opened.report()["copies"] == []
    for rows in (3, 5, 3, 3):
        (x,) = frames(1, rows)
        binding = bound(opened, to_gpu(x))
        with driver.counting("uploads", "downloads") as counts:
            opened.run_with_iobinding(binding)
        assert counts == {"uploads": 0, "downloads": 0}
        assert_same(binding.copy_outputs_to_cpu(), plain(model).run(None, {"x": x}))


@pytest.mark.parametrize("order", ["event", "user stream", "default stream"])
def test_a_delayed_producer_is_waited_for_and_a_consumer_waits(driver, order):
    producer, consumer = tenspeed.gpu.Stream(0), tenspeed.gpu.Stream(0)
    ready, done = tenspeed.gpu.Event(0), tenspeed.gpu.Event(0)
    opened = on_gpu(MODEL, EXACT | ({"user_compute_stream": str(producer.handle)} if order == "user stream" else {}))
    x, y, result = (
        to_gpu(frames(1)[0]),
        *(OrtValue.ortvalue_from_shape_and_type([5, 16], np.float32, "cuda") for _ in "12"),
    )
    binding = bound(opened, x, y)
    entries = {"tenspeed_wait_event": ready.handle} if order == "event" else {}
    options = run_options(disable_synchronize_execution_providers=1, tenspeed_done_event=done.handle, **entries)
    for turn, frame in enumerate(frames(3)):
        source, stream = to_gpu(frame), 0 if order == "default stream" else producer.handle
        driver.delay(stream)
        driver.copy(x, source, stream)
        producer.record(ready.handle)
        opened.run_with_iobinding(binding, options)
        # The first runs compile and allocate, which may wait.
        assert turn < 2 or not done.is_done()
        consumer.wait_for(done.handle)
        driver.copy(result, y, consumer.handle)
        consumer.synchronize()
        assert_same(result.numpy(), expected(frame))


def test_a_cache_is_updated_in_place():
    model = decoder_step("float16", "do_rotary=1")
    opened, oracle = on_gpu(model), plain(model)
    caches = {name: np.zeros((1, 2, 12, 16), np.float16) for name in "kv"}
    binding, buffers = opened.io_binding(), {name: to_gpu(cache) for name, cache in caches.items()}
    binding.bind_output("y", "cuda")
    for name, buffer in buffers.items():
        binding.bind_ortvalue_input(name, buffer)
        binding.bind_ortvalue_output(f"{name}2", buffer)
    length = 0
    for tokens in (5, 1, 1, 1, 1):
        length += tokens
        feed = {
            "x": normal(RNG, 1, tokens, 128, dtype=np.float16),
            "last": np.int32([length - 1]),
            "total": np.array(12, np.int32),
        }
        for name, value in feed.items():
            binding.bind_cpu_input(name, value)
        opened.run_with_iobinding(binding)
        y, caches["k"], caches["v"] = oracle.run(None, feed | caches)
        assert_same(binding.copy_outputs_to_cpu(), [y, caches["k"], caches["v"]])


def test_threads_share_a_session():
    opened, xs = on_gpu(MODEL), [frames(1, 3 + i % 3)[0] for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda x: opened.run(None, {"x": x})[0], xs)), [expected(x) for x in xs])


def test_what_the_gpu_lacks_runs_on_the_cpu_and_is_reported():
    text = """(float[3,3] x, bool go) => (float[] y) { a = Tanh(x) d = Det(a) m = Mul(a, d)
        y = If(go) <then_branch = yes () => (float[] t) { t = Softmax(m) },
                    else_branch = no () => (float[] e) { e = Neg(m) }> }"""
    model, x = parse(text), normal(RNG, 3, 3)
    opened = on_gpu(model, strict=False)
    for go in (True, False, True):
        assert_same(
            opened.run(None, {"x": x, "go": np.array(go)}), plain(model).run(None, {"x": x, "go": np.array(go)})
        )
    report = opened.report()
    assert [(node["op"], node["provider"]) for node in report["nodes"][:3]] == [
        ("Tanh", CUDA),
        ("Det", CPU),
        ("Mul", CUDA),
    ]
    assert report["nodes"][1]["refusals"] == [{"provider": CUDA, "reason": "it has no kernel for Det"}]
    assert report["copies"][:2] == [{"value": "a", "from": CUDA, "to": CPU}, {"value": "d", "from": CPU, "to": CUDA}]


def test_the_c_api_binds_tensors_on_the_gpu(tmp_path, build_folder):
    (tmp_path / "model.onnx").write_bytes(parse("(float[n] x) => (float[n] y) { y = Mul(x, x) }").SerializeToString())
    library = build_folder / "onnxruntime"
    source = ROOT / "tests/cuda/binding.c"
    call(
        "cc",
        "-I",
        ROOT / "include",
        source,
        library / "libonnxruntime.so.1",
        f"-Wl,-rpath,{library}",
        "-o",
        tmp_path / "binding",
    )
    assert call(tmp_path / "binding", tmp_path / "model.onnx").split("\n") == ["Cuda 1 4 9", "Cuda 1 4 9", ""]


@real_only
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_dlpack_with_other_libraries(library):
    peer, (x,) = pytest.importorskip(library), frames(1)
    theirs = peer.from_numpy(x).cuda() if library == "torch" else peer.asarray(x)
    opened = on_gpu(MODEL)
    binding = bound(opened, OrtValue.from_dlpack(theirs))
    opened.run_with_iobinding(binding)
    y = peer.from_dlpack(binding.get_outputs()[0])
    assert_same(y.cpu().numpy() if library == "torch" else y.get(), expected(x))
