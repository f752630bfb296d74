"""The engine builder: precision, merging, profiles, caches and falling back."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from gpu_support import CPU, CUDA, ENGINE, assert_like_plain, emulated_only, kernels, normal, on_gpu, plain

import tenspeed
from support import assert_same, parse, relative_l2, session
from tenspeed.capi.onnxruntime_pybind11_state import EPFail, InvalidArgument

RNG = np.random.default_rng(0)
PROFILE = {
    "trt_profile_min_shapes": "in:0:1x16,",
    "trt_profile_opt_shapes": "in:0:8x16,",
    "trt_profile_max_shapes": "in:0:40x16,",
}


def perceptron(hidden=24):
    text = """(float[n,16] "in:0") => (float[n,8] y) { a = MatMul("in:0", w) r = Relu(a) y = MatMul(r, v) }"""
    rng = np.random.default_rng(1)
    return parse(text, w=normal(rng, 16, hidden), v=normal(rng, hidden, 8))


def cached(folder):
    return PROFILE | {
        "trt_fp16_enable": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": folder / "engines",
        "trt_engine_cache_prefix": "mine",
        "trt_timing_cache_enable": True,
        "trt_timing_cache_path": folder / "timing",
    }


def build(folder, model=None):
    model = model or perceptron()
    opened, feed = on_gpu(model, cached(folder), provider=ENGINE), {"in:0": normal(RNG, 8, 16)}
    assert relative_l2(opened.run(None, feed)[0], plain(model).run(None, feed)[0]) < 2e-3
    return opened.report()["gpu"]


def statuses(report):
    return report["engine_cache"]["status"], report["timing_cache"]["status"]


def test_fp16_is_honoured_with_sums_norms_and_masks_in_fp32():
    text = """(float[2,9,32] x, int64[2,9] keep) => (float[2,9,32] y) {
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) kt = Transpose<perm=[0,2,1]>(k)
        f = Cast<to=1>(keep) off = Sub(one, f) m = Mul(off, lowest) mask = Unsqueeze(m, axis)
        s = MatMul(q, kt) t = Add(s, mask) p = Softmax(t) a = MatMul(p, v)
        big = Mul(a, thousand) y = LayerNormalization(big, gain) }"""
    weights = {name: normal(RNG, 32, 32, scale=0.1) for name in ("wq", "wk", "wv")}
    numbers = {"one": np.float32(1), "lowest": np.finfo(np.float32).min, "thousand": np.float32(1000)}
    model = parse(text, **weights, **numbers, axis=np.int64([1]), gain=np.ones(32, np.float32))
    # All of the second sample is masked, which minus infinity would turn into NaN.
    feed = {"x": normal(RNG, 2, 9, 32), "keep": np.int64([[1] * 6 + [0] * 3, [0] * 9])}
    opened = on_gpu(model, {"trt_fp16_enable": 1}, provider=ENGINE)
    (y,) = opened.run(None, feed)
    assert y.dtype == np.float32 and 1e-5 < relative_l2(y, plain(model).run(None, feed)[0]) < 3e-3
    report = opened.report()["gpu"]
    assert report["precision"] == "fp16" and "not NVIDIA's TensorRT" in report["builder"]
    assert kernels(opened).count("matmul") == len(report["choices"]) == 1


def test_sibling_convolutions_merge_and_concat_inputs_are_written_in_place():
    text = """(float16[1,8,5,5] x) => (float16[] y) {
        a = Conv(x, w0, b) r = Relu(a) c = Conv(x, w1, b) s = Relu(c)
        d = Conv<pads=[1,1,1,1]>(r, w2) e = Conv<pads=[1,1,1,1]>(s, w2)
        j = Concat<axis=1>(d, e) y = GlobalMaxPool(j) }"""
    shapes = {"w0": (8, 8, 1, 1), "w1": (8, 8, 1, 1), "w2": (8, 8, 3, 3), "b": (8,)}
    model = parse(text, **{name: normal(RNG, *shape, dtype=np.float16, scale=0.3) for name, shape in shapes.items()})
    opened = assert_like_plain(model, {"x": normal(RNG, 1, 8, 5, 5, dtype=np.float16)}, provider=ENGINE)
    assert kernels(opened) == ["convolution"] * 3 + ["concat", "reduce"]


def test_progress_is_heard():
    options, heard = tenspeed.SessionOptions(), []
    options.on_progress = lambda *step: heard.append(step)
    tenspeed.InferenceSession(perceptron().SerializeToString(), options, [(ENGINE, PROFILE)])
    assert heard == [(1, 2), (2, 2)]


def test_a_shape_outside_the_profile_is_refused():
    opened = on_gpu(perceptron(), PROFILE, provider=ENGINE)
    with pytest.raises(InvalidArgument, match=r"'in:0' has the shape \[41,16\], outside .* from \[1,16\] to \[40,16\]"):
        opened.run(None, {"in:0": normal(RNG, 41, 16)})


@emulated_only
def test_shapes_within_the_profile_need_no_timing_compiling_or_memory(driver):
    model = perceptron()
    opened = on_gpu(model, PROFILE | {"use_tf32": 0}, provider=ENGINE)
    with driver.counting("graphs", "compilations", "allocations") as counts:
        for rows in (1, 7, 23, 39):
            feed = {"in:0": normal(RNG, rows, 16)}
            assert_same(opened.run(None, feed), plain(model).run(None, feed))
    assert counts == {"graphs": 0, "compilations": 0, "allocations": 0}


def test_without_known_shapes_the_first_run_builds(tmp_path):
    options = {key: value for key, value in cached(tmp_path).items() if key not in PROFILE}
    opened = on_gpu(perceptron(), options, provider=ENGINE)
    assert not (tmp_path / "engines").exists()
    opened.run(None, {"in:0": normal(RNG, 3, 16)})
    assert statuses(on_gpu(perceptron(), options, provider=ENGINE).report()["gpu"]) == ("hit", "hit")


def start_in_another_process(folder):
    options = {key: str(value) for key, value in cached(folder).items()}
    script = f"""import json, gpu_support, tenspeed
opened = tenspeed.InferenceSession({perceptron().SerializeToString()!r}, providers=[({ENGINE!r}, {options!r})])
count = None if gpu_support.IS_REAL else gpu_support.Driver().library.emulator_count(b"compilations")
print(json.dumps([opened.report()["gpu"], count]))"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE)


def test_racing_builders_leave_caches_from_which_the_next_start_compiles_and_times_nothing(tmp_path):
    racers = [start_in_another_process(tmp_path) for _ in range(2)]
    assert [json.loads(racer.communicate()[0])[0]["builder"] != "" for racer in racers] == [True, True]
    (engine,) = (tmp_path / "engines").iterdir()
    assert engine.name.startswith("mine_")
    before = engine.read_bytes()
    report, compilations = json.loads(start_in_another_process(tmp_path).communicate()[0])
    assert report["engine_cache"] == {"status": "hit", "reason": "", "path": str(engine)}
    assert not compilations and engine.read_bytes() == before


def test_the_timing_cache_is_shared_between_models(tmp_path):
    first = build(tmp_path)
    renamed = perceptron()
    renamed.graph.node[0].name = "another"
    second = build(tmp_path, renamed)
    assert (statuses(first), statuses(second)) == (("miss", "miss"), ("miss", "hit"))
    assert [choice["seconds"] for choice in second["choices"]] == [choice["seconds"] for choice in first["choices"]]
    assert statuses(build(tmp_path, perceptron(hidden=32))) == ("miss", "miss")
    assert statuses(build(tmp_path)) == ("hit", "hit")


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:-1] + b"?", lambda data: b"", lambda data: b"ptrt" * 9]
)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    build(tmp_path)
    for file in tmp_path.glob("*/*"):
        file.write_bytes(damage(file.read_bytes()))
    report = build(tmp_path)
    assert statuses(report) == ("miss", "miss") and "could not be used" in report["engine_cache"]["reason"]
    assert statuses(build(tmp_path)) == ("hit", "hit")


@emulated_only
def test_an_entry_for_other_libraries_is_stale(tmp_path, monkeypatch):
    build(tmp_path)
    monkeypatch.setenv("EMULATED_DRIVER", "13010")
    assert "it is stale" in build(tmp_path)["engine_cache"]["reason"]
    assert len(list((tmp_path / "engines").iterdir())) == 1


def test_a_path_that_cannot_be_written_is_reported_once(tmp_path, capfd):
    (tmp_path / "engines").write_text("a file, where a folder should be")
    options = tenspeed.SessionOptions(log_severity_level=1)
    opened = tenspeed.InferenceSession(perceptron().SerializeToString(), options, [(ENGINE, cached(tmp_path))])
    for rows in (1, 2, 3):
        opened.run(None, {"in:0": normal(RNG, rows, 16)})
    entry = opened.report()["gpu"]["engine_cache"]
    assert entry["status"] == "failed" and str(tmp_path / "engines") in entry["reason"]
    assert capfd.readouterr().err.count(f"{entry['path']} cannot be written") == 1


@pytest.mark.parametrize("others", [[CUDA, CPU], [CPU]])
def test_a_failed_build_falls_back_as_the_list_allows(others):
    # The weights fit, and the memory to time the candidates in does not.
    failing = PROFILE | {"gpu_mem_limit": 4096}
    model, feed = perceptron(), {"in:0": normal(RNG, 50, 16)}
    opened = session(model, providers=[(ENGINE, failing), *others])
    assert opened.get_providers() == others
    assert "the engine could not be built" in opened.report()["providers"][0]["reason"]
    assert "out of memory" in opened.report()["providers"][0]["reason"]
    assert relative_l2(opened.run(None, feed)[0], plain(model).run(None, feed)[0]) < 2e-3
    with pytest.raises(EPFail, match="out of memory"):
        on_gpu(model, failing, provider=ENGINE)
