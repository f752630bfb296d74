"""The Chrome trace, beside the one that ONNX Runtime writes."""

import json
import os
import re
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import tenspeed
from support import parse

FEED = {"x": np.ones((2, 64), np.float32), "c": np.array(True)}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def branching_model():
    model = parse(
        """(float[n,64] x, bool c) => (float[n,64] y) {
            [product] p = MatMul(x, w)
            [choice] y = If(c) <then_branch = t () => (float[n,64] a) { [inner] a = Softmax(p) },
                                else_branch = e () => (float[n,64] b) { b = Neg(p) }>
        }""",
        w=np.eye(64, dtype=np.float32),
    )
    return model.SerializeToString()


def profiled(model, engine=tenspeed, **settings):
    options = engine.SessionOptions()
    options.enable_profiling = True
    options.intra_op_num_threads = 1
    options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
    for name, value in settings.items():
        setattr(options, name, value)
    return engine.InferenceSession(model, options, ["CPUExecutionProvider"])


def events_of(opened):
    return json.loads(Path(opened.end_profiling()).read_text("utf-8"))


def test_events_and_their_arguments_are_onnx_runtimes():
    traces = []
    for engine in (tenspeed, onnxruntime):
        opened = profiled(branching_model(), engine)
        opened.run(None, FEED)
        traces.append({event["name"]: event for event in events_of(opened)})
    ours, theirs = traces
    assert set(ours) == set(theirs)
    for name, event in ours.items():
        assert set(event) == set(theirs[name])
        assert all(event[key] == theirs[name][key] for key in ("cat", "ph", "pid", "tid"))
    for name in ("product_kernel_time", "inner_kernel_time"):
        for key in ("op_name", "provider", "node_index", "output_type_shape", "output_size", "activation_size"):
            assert ours[name]["args"][key] == theirs[name]["args"][key], key
    product = ours["product_kernel_time"]["args"]
    assert product["input_type_shape"] == [{"float": [2, 64]}, {"float": [64, 64]}]
    assert (product["parameter_size"], product["flops"]) == (str(4 * 64 * 64), str(2 * 2 * 64 * 64))

    nested = [
        ours[name] for name in ("model_run", "SequentialExecutor::Execute", "choice_kernel_time", "inner_kernel_time")
    ]
    starts, ends = [event["ts"] for event in nested], [event["ts"] + event["dur"] for event in nested]
    assert starts + ends[::-1] == sorted(starts + ends)


def test_the_file_is_written_once_and_named_as_in_onnx_runtime():
    Path("model.onnx").write_bytes(branching_model())
    before = time.time_ns()
    opened = profiled("model.onnx")
    assert before <= opened.get_profiling_start_time_ns() <= time.time_ns()
    assert os.listdir() == ["model.onnx"]
    path = opened.end_profiling()
    assert re.fullmatch(r"onnxruntime_profile__\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d_\d{3}\.json", path)
    opened.run(None, FEED)
    assert opened.end_profiling() == ""
    del opened
    assert sorted(os.listdir()) == ["model.onnx", path]
    assert [e["name"] for e in json.loads(Path(path).read_text())] == ["model_loading_uri", "session_initialization"]


def test_each_session_that_ends_writes_its_own_file(tmp_path):
    model = branching_model()
    for _ in range(10):
        profiled(model, profile_file_prefix=tmp_path / "my trace")
    assert len(list(tmp_path.glob("my trace_*.json"))) == len(os.listdir()) == 10


def test_nothing_is_written_unasked_or_by_a_failed_load():
    opened = tenspeed.InferenceSession(branching_model())
    opened.run(None, FEED)
    assert (opened.end_profiling(), opened.get_profiling_start_time_ns()) == ("", 0)
    with pytest.raises(Exception, match="model bytes"):
        profiled(b"no model")
    with pytest.raises(Exception, match="its folder does not exist"):
        profiled(branching_model(), profile_file_prefix="absent/trace")
    assert os.listdir() == []


def test_any_name_gives_valid_json():
    model = branching_model().replace(b"product", b'"\\\n\0\xff{}')
    opened = profiled(model)
    opened.run(None, FEED)
    assert '"\\\n\0\ufffd{}_kernel_time' in [event["name"] for event in events_of(opened)]


def test_concurrent_runs_are_all_recorded_under_their_threads():
    opened, all_there = profiled(branching_model()), threading.Barrier(4)

    def work():
        all_there.wait()
        for _ in range(50):
            opened.run(None, FEED)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    counts = Counter((event["tid"], event["name"]) for event in events_of(opened))
    assert all(
        counts[thread.native_id, name] == 50 for thread in threads for name in ("model_run", "inner_kernel_time")
    )


def test_a_long_trace_is_cut_off_and_says_so():
    model = parse("""(int64 turns, bool go, float[4] x) => (float[4] y) {
        y = Loop(turns, go, x) <body = b (int64 i, bool more, float[4] v) => (bool more, float[4] w) { w = Neg(v) }>
    }""")
    model.graph.node[0].attribute[0].g.node[0].name = "n" * 2**16
    opened = profiled(model.SerializeToString())
    opened.run(None, {"turns": np.array(10_000), "go": np.array(True), "x": np.ones(4, np.float32)})
    path = Path(opened.end_profiling())
    size, events = path.stat().st_size, json.loads(path.read_bytes())
    path.unlink()
    assert size < 129 * 2**20 and events[-1]["name"] == "events_dropped"
    # Two for the load, the turns, the Loop itself, and two for the run.
    assert len(events) - 1 + int(events[-1]["args"]["count"]) == 2 + 10_000 + 1 + 2
