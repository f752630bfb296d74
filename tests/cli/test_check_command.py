import os
import shlex

import numpy as np
import onnx
import pytest

from support import parse

TWO_OUTPUTS = "(float[2] x) => (float[2] y, int64[1] z) { a = Add(x, x)  y = Neg(a)  z = ArgMax(x) }"
X = ["--input", "x=[1, 3]"]


def test_each_level_and_precision_is_run(cli):
    cli.save(
        "(float[n,32] x) => (float[n,8] y) { y = MatMul(x, w) }", w=np.float32(np.sin(np.arange(256)).reshape(32, 8))
    )
    result = cli("check", "model.onnx", "--shape", "x=5x32", "--provider", "CPUExecutionProvider")
    assert result["inputs"] == [{"name": "x", "type": "float32 [5,32]", "made_up": True}]
    *exact, coarse = result["runs"]
    assert [run["level"] for run in exact] == ["none", "basic", "extended", "layout", "all"]
    assert all(run["verdict"] == "agrees" and run["error"] < 1e-6 for run in exact)
    assert coarse["precision"] == "bf16"
    assert "AVX512_BF16" in coarse["note"] if coarse["verdict"] == "skipped" else 1e-4 < coarse["error"] < 1e-2


def test_the_sessions_flags_narrow_the_runs(cli):
    cli.save(TWO_OUTPUTS)
    runs = cli("check", "model.onnx", "--level", "basic", "--precision", "fp32", "--provider", "Absent")["runs"]
    assert [(run["level"], run["provider"][:3], run["verdict"]) for run in runs] == [
        ("none", "CPU", "agrees"),
        ("basic", "CPU", "agrees"),
        ("basic", "Abs", "skipped"),
    ]
    assert "strict" in cli.error("check", "model.onnx", "--provider", "Absent", "--config", "tenspeed.strict=1")


def test_only_the_users_own_session_uses_the_cache(cli):
    cli.save(TWO_OUTPUTS)
    cli("check", "model.onnx", "--cache-dir", "cache")
    assert len(cli("cache", "--cache-dir", "cache")["entries"]) == 1


def test_a_cache_entry_with_damaged_weights_is_named(cli):
    weights = np.full((64, 64), 1.2345, np.float32)
    cli.save("(float[4,64] x) => (float[4,64] y) { y = MatMul(x, w) }", w=weights)
    cli("check", "model.onnx", "--cache-dir", "cache")
    [entry] = cli("cache", "--cache-dir", "cache")["entries"]
    path = cli.folder / entry["path"]
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(weights[0].tobytes(), bytes(256)))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # or the cache would notice
    [finding] = cli("check", "model.onnx", "--cache-dir", "cache", status=1)["findings"]
    assert finding["kind"] == "session" and entry["path"] in finding["message"]
    assert cli("check", "model.onnx", "--cache-dir", "cache", *shlex.split(finding["option"]))["ok"]


@pytest.mark.parametrize(
    "words",
    [["y=[-2, -6]", "--expect", "z=[1]"], ["y=y.npy", "--expect", "z=z.npy"], ["named.npz"], ["in_order.npz"]],
)
def test_expected_outputs_come_in_several_forms(cli, words):
    cli.save(TWO_OUTPUTS)
    y, z = np.float64([-2, -6]), np.int32([1])
    np.save(cli.folder / "y.npy", y)
    np.save(cli.folder / "z.npy", z)
    np.savez(cli.folder / "named.npz", z=z, y=y)
    np.savez(cli.folder / "in_order.npz", y, z)
    expected = cli("check", "model.onnx", *X, "--expect", *words)["expected"]
    assert [(each["name"], each["verdict"]) for each in expected] == [("y", "agrees"), ("z", "agrees")]


def test_a_wrong_output_exits_with_one_and_no_repro(cli):
    cli.save("(float[2] x) => (float[2] y) { y = Neg(x) }")
    np.save(cli.folder / "y.npy", np.float32([-1, -3.3]))
    result = cli("check", "model.onnx", *X, "--expect", "y.npy", "--repro", "repro.onnx", status=1)
    assert result["findings"][0]["error"] == pytest.approx(0.3 / np.hypot(1, 3.3))
    assert result["repro"] is None and not (cli.folder / "repro.onnx").exists()
    assert cli("check", "model.onnx", *X, "--expect", "y.npy", "--tolerance", "0.1")["ok"]


def test_the_repro_of_a_nan_is_its_node_and_a_bad_element(cli):
    cli.save("(float[2] x) => (float[2] y) { a = Neg(x)  b = Sqrt(a)  y = Abs(b) }")
    cli("check", "model.onnx", *X, "--repro", "repro.onnx", status=1)
    graph = onnx.load(cli.folder / "repro.onnx").graph
    assert [node.op_type for node in graph.node] == ["Sqrt"]
    assert onnx.numpy_helper.to_array(graph.initializer[0]).tolist() == [-1]


def test_a_terminal_shows_tables_and_no_control_characters(cli):
    model = parse("(float[2] x) => (float[2] y) { y = Mul(x, w) }", w=np.float32(2))
    model.graph.node[0].name = "\x1b[2J"
    cli.save(model)
    onnx.save(parse("(float[2] x) => (float[2] y) { y = Mul(x, w) }", w=np.float32(3)), cli.folder / "other.onnx")
    status, shown = cli.on_terminal("check", "model.onnx", "--against", "other.onnx")
    assert status == 1 and "\x1b[2J" not in shown
    assert "Tolerance  Verdict" in shown and "Own error" in shown
    assert "other.onnx are off from those of model.onnx by 0.5" in shown


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--expect", "y=[1, 2]"], "expected outputs need the inputs that gave them"),
        ([*X, "--expect", "q=[1]"], "no output or tensor 'q' to expect; the outputs are 'y', 'z'"),
        ([*X, "--expect", "y.npy"], "--expect: the model has 2 outputs, so name one"),
        ([*X, "--expect", "y.txt"], "--expect: expected NAME=VALUE, a .npz file or a .npy file, got 'y.txt'"),
        ([*X, "--expect", "y=[1]", "--expect", "y=[1]"], "'y' is given twice"),
        (["--against", "absent.onnx"], "absent.onnx"),
        (["--repro", "model.onnx"], "got a file that model.onnx needs"),
        (["--repro", "absent/repro.onnx"], "absent/repro.onnx"),
        (["--config", "tenspeed.disable_passes=fuse_all"], "there is no pass 'fuse_all'"),
    ],
)
def test_bad_arguments_are_errors_and_not_findings(cli, words, message):
    cli.save(TWO_OUTPUTS)
    assert message in cli.error("check", "model.onnx", *words)


def test_a_tolerance_for_nothing_is_bad_usage(cli):
    assert "needs --against or --expect" in cli.error("check", "model.onnx", "--tolerance", "1", status=2)
