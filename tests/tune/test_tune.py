"""Memory is the goal wherever a test needs a certain winner, since it does not depend on the machine's load."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tenspeed
from support import call, parse, relative_l2
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from tenspeed.diagnose import tune
from tenspeed.stage import FramePacket, Stage

CPU = ["CPUExecutionProvider"]
AMPLE_SECONDS = 3600
WIDTH = 1536


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(text, **initializers):
    Path("model.onnx").write_bytes(parse(text, **initializers).SerializeToString())
    return "model.onnx"


def layer():
    weights = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32)
    return save(f"(float[n,{WIDTH}] x) => (float[n,{WIDTH}] y) {{ p = MatMul(x, w)  y = Relu(p) }}", w=weights)


def small(operator="Relu", rows="n"):
    return save(f"(float[{rows},8] x) => (float[{rows},8] y) {{ y = {operator}(x) }}")


def rows(count, width=WIDTH):
    return np.random.default_rng(1).standard_normal((count, width), np.float32)


def files():
    return sorted(path.name for path in Path().iterdir())


def on_one_thread():
    return tenspeed.SessionOptions(intra_op_num_threads=1)


def test_the_winner_keeps_the_error_budget_and_loads_everywhere(build_folder):
    np.save("samples.npy", rows(8))
    command = [build_folder / "tenspeed", "tune", layer(), "--goal", "memory", "--seconds", str(AMPLE_SECONDS)]
    found = json.loads(call(*command, "--max-error", "0.05", "--data", "samples.npy", "--threads", "1"))
    winner = found["winner"]
    assert (winner["precision"], winner["verdict"], found["error_samples"]) == ("int8-dynamic", "the winner", 2)
    assert 0 < winner["error"] <= 0.05
    assert 1.5 < found["gain"]["low"] <= found["gain"]["estimate"] <= found["gain"]["high"]
    assert found["gain"]["estimate"] == winner["gain"] == found["trials"][0]["memory_bytes"] / winner["memory_bytes"]
    assert not found["ran_out_of_time"]
    assert files() == ["model.onnx", "model.tuned.int8-dynamic.onnx", "model.tuned.toml", "samples.npy"]

    settings = tenspeed.Settings.from_path("model.tuned.toml")
    assert settings.model == found["model"] == f"{Path.cwd()}/model.tuned.int8-dynamic.onnx"
    feed = {"x": rows(1)}
    [tuned] = tenspeed.InferenceSession(settings.model, settings.session_options).run(None, feed)
    assert 0 < relative_l2(tuned, tenspeed.InferenceSession("model.onnx").run(None, feed)[0]) <= 0.05
    np.testing.assert_array_equal(Stage("model.tuned.toml").process(FramePacket(feed["x"])).outputs["y"], tuned)
    np.save("x.npy", feed["x"])
    answer = json.loads(call(build_folder / "tenspeed", "run", "--settings", "model.tuned.toml", "-i", "x=x.npy"))
    np.testing.assert_array_equal(np.float32(answer["outputs"]["y"]["data"]), tuned)


def test_nothing_lossy_is_tried_unasked_even_with_samples():
    found = tune(layer(), goal="memory", seconds=AMPLE_SECONDS, samples=({"x": row[None]} for row in rows(4)))
    assert {trial["precision"] for trial in found["trials"]} == {"original"}
    assert {trial["level"] for trial in found["trials"]} == {"all", "extended", "basic", "none"}
    assert "error budget" in found["skipped"]["lower precision"]


def test_a_budget_that_nothing_lossy_meets_leaves_the_default():
    samples = [{"x": row[None]} for row in rows(4, 64)]
    model = save("(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", w=rows(64, 64))
    found = tune(model, "best.toml", goal="memory", seconds=AMPLE_SECONDS, max_error=1e-7, samples=samples)
    assert (found["gain"], found["winner"], found["model"]) == (None, found["trials"][0], f"{Path.cwd()}/model.onnx")
    lossy = {trial["precision"]: trial["verdict"] for trial in found["trials"] if trial["precision"] != "original"}
    assert {"int8-dynamic", "fp16"} <= set(lossy)
    assert set(lossy.values()) == {"over the error budget"}
    assert files() == ["best.toml", "model.onnx"]


def test_a_precision_that_gains_but_is_over_the_budget_keeps_its_worst_node_in_float():
    """The first product ignores one huge feature, beside which the others would all round to zero."""
    samples, first = rows(4, 8), rows(8)
    samples[:, 0], first[0] = 1e4, 0
    text = f"(float[n,8] x) => (float[n,{WIDTH}] y) {{ p = MatMul(x, a)  r = Relu(p)  y = MatMul(r, b) }}"
    feeds = [{"x": row[None]} for row in samples]
    model = save(text, a=first, b=rows(WIDTH))
    found = tune(
        model, goal="memory", seconds=AMPLE_SECONDS, max_error=0.05, samples=feeds, sess_options=on_one_thread()
    )
    whole = next(trial for trial in found["trials"] if trial["precision"] == "int8-dynamic")
    assert (whole["verdict"], found["winner"]["precision"]) == ("over the error budget", "int8-dynamic-mixed")
    assert found["winner"]["error"] <= 0.05 < whole["error"]


def trials_with_batches(model):
    found = tune(model, goal="throughput", seconds=4, sess_options=on_one_thread(), providers=CPU)
    return found, [trial for trial in found["trials"] if trial["batch"]]


def test_batches_are_tried_and_the_file_has_the_winners():
    found, batches = trials_with_batches(small())
    assert (batches[0]["batch"], batches[0]["error"]) == (4, 0)
    settings, winner = tenspeed.Settings.from_path(found["file"]), found["winner"]
    assert (settings.batch, settings.callers, settings.session_options.intra_op_num_threads) == (winner["batch"], 1, 1)


@pytest.mark.parametrize("operator", ["Softmax<axis=0>", "Hardmax<axis=0>"])
def test_a_model_that_mixes_its_rows_gets_no_batch(operator):
    found, batches = trials_with_batches(small(operator))
    assert {trial["verdict"] for trial in batches} == {"changes the outputs"}
    assert found["winner"]["batch"] is None


def test_a_fixed_first_axis_gets_no_batch():
    found, batches = trials_with_batches(small(rows=1))
    assert not batches
    assert "no free batch axis" in found["skipped"]["larger batches"]


def test_with_no_time_the_default_is_written_with_the_users_options():
    options = on_one_thread()
    options.add_session_config_entry("tenspeed.isa", "baseline")
    found = tune(Path(small()).read_bytes(), "a.toml", seconds=1e-6, sess_options=options, shapes={"x": (5, 8)})
    assert (len(found["trials"]), found["gain"], found["model"]) == (1, None, None)
    assert found["inputs"] == {"x": {"dtype": "float32", "shape": [5, 8]}}
    assert "time budget" in found["skipped"]["level = basic"]
    report = tenspeed.InferenceSession("model.onnx", tenspeed.SessionOptions.from_path("a.toml")).report()
    assert (report["threads"], report["instruction_set"]) == (1, "baseline")


def test_it_replaces_only_its_own_file():
    Path("pipeline.toml").write_text("[camera]\n")
    for path in ("pipeline.toml", small()):
        before = Path(path).read_bytes()
        with pytest.raises(InvalidArgument, match=f"{path}: expected a new path or a file that tune wrote"):
            tune("model.onnx", path)
        assert Path(path).read_bytes() == before
    with pytest.raises(NoSuchFile, match="nowhere"):
        tune("model.onnx", "nowhere/a.toml")
    for goal in ("latency", "memory"):
        tune("model.onnx", goal=goal, seconds=1e-6)
    assert "in memory" in Path("model.tuned.toml").read_text()


@pytest.mark.parametrize("after", [0, 3, 9])
def test_what_progress_raises_ends_the_work_and_leaves_no_file(after):
    heard = []

    def progress(task, done, total):
        assert 0 <= done <= total
        heard.append(task)
        if sum("int8" in task for task in heard) > after:
            raise KeyboardInterrupt

    model = save("(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }", w=rows(64, 64))
    samples = [{"x": row[None]} for row in rows(4, 64)]
    with pytest.raises(KeyboardInterrupt):
        tune(model, goal="memory", seconds=AMPLE_SECONDS, max_error=0.1, samples=samples, progress=progress)
    assert files() == ["model.onnx"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"goal": "speed"}, "the goal must be latency, throughput or memory, got 'speed'"),
        ({"seconds": float("nan")}, "the time budget must be over 0"),
        ({"max_error": -1}, "the error budget must be a number from 0 up"),
        ({"max_error": 0.1}, "an error budget needs 2 real samples at least, got 0"),
        ({"samples": [{"x": rows(1, 8)}, {"x": rows(1, 7)}]}, "sample 1: input 'x' must be float32"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InvalidArgument, match=message):
        tune(small(), **arguments)


def test_a_model_that_refuses_the_made_up_inputs_names_them():
    model = save("(float[n] x) => (float[2] y) { s = Constant<value_ints=[2]>()  y = Reshape(x, s) }")
    with pytest.raises(InvalidArgument, match=r"the inputs were 'x' float32 \[\d+\], which --shape and --input change"):
        tune(model)


def test_the_command_prints_the_trade_offs_and_refuses_a_budget_without_samples(build_folder):
    command = [build_folder / "tenspeed", "tune", small()]
    shown = call(*command, "--seconds", "0.2", "--format", "text")
    assert all(text in shown for text in ("Items/s", "MiB", "the default", f"Wrote {Path.cwd()}/model.tuned.toml"))
    refused = subprocess.run([*command, "--max-error", "0.1"], capture_output=True)
    assert (refused.returncode, json.loads(refused.stdout)) == (
        2,
        {"error": "--max-error needs real samples, from --data"},
    )
