"""info, optimize and bench, and what all commands share."""

import json
import re

import numpy as np
import onnx
import pytest

import tenspeed
from support import parse, run_in_ort

LAYER = "(float[batch,?,3] x) => (float[batch,?,2] y) { v = Neg(w)  t = MatMul(x, v)  y = Softmax(t) }"
WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture
def layer(cli):
    cli.save(parse(LAYER, w=WEIGHTS))


def test_info(cli, layer):
    info = cli("info", "model.onnx")
    assert info["inputs"] == [{"name": "x", "type": "tensor(float)", "dtype": "float32", "shape": ["batch", None, 3]}]
    assert info["opsets"] == {"ai.onnx": 21}
    assert info["operators"] == {"MatMul": 1, "Neg": 1, "Softmax": 1}
    assert (info["nodes"], info["parameters"], info["weight_bytes"], info["unknown_operators"]) == (3, 6, 24, [])
    assert "report" not in info


def test_info_lists_unknown_operators_in_subgraphs_too(cli):
    cli.save("""(bool c, float x) => (float y) {
        y = If(c) <then_branch = a() => (float t) { t = Frobnicate(x) },
                   else_branch = b() => (float e) { e = Twiddle(x) }>
    }""")
    info = cli("info", "model.onnx")
    assert info["operators"] == {"If": 1, "Frobnicate": 1, "Twiddle": 1}
    assert sorted(re.search(r"(\w+) \(", name)[1] for name in info["unknown_operators"]) == ["Frobnicate", "Twiddle"]


def test_info_lists_unknown_operators_in_functions_and_those_too_new_for_the_opset(cli):
    cli.save("""<ir_version: 10, opset_import: ["": 17, "local": 1]>
        model (float x) => (float y) { g = Gelu(x)  y = local.Outer(g) }
        <domain: "local", opset_import: ["local": 1]> Outer (x) => (y) { y = local.Inner(x) }
        <domain: "local", opset_import: ["vendor": 2]> Inner (x) => (y) { y = vendor.Twiddle(x) }""")
    assert cli("info", "model.onnx")["unknown_operators"] == ["Gelu (opset 17)", "vendor.Twiddle (opset 2)"]


def test_session_flags_reach_the_session(cli, layer):
    flags = ["--level", "none", "--threads", "1", "--provider", "QNNExecutionProvider", "--provider", "device_id=0"]
    report = cli("info", "model.onnx", "--report", *flags)["report"]
    assert [node["op"] for node in report["nodes"]] == ["Neg", "MatMul", "Softmax"]
    assert report["threads"] == 1
    assert [provider["available"] for provider in report["providers"]] == [False, True]
    assert "QNN" in cli.error("info", "model.onnx", "--report", *flags, "--config", "tenspeed.strict=1")


@pytest.mark.parametrize("target", [["saved.onnx"], ["-o", "saved.onnx"]])
def test_optimize(cli, layer, target):
    assert cli("optimize", "model.onnx", *target)["file"] == "saved.onnx"
    saved = onnx.load(cli.folder / "saved.onnx")
    onnx.checker.check_model(saved)
    assert "Neg" not in [node.op_type for node in saved.graph.node]
    x = np.float32([[[0.1, 0.2, 0.3]]])
    np.testing.assert_allclose(run_in_ort(saved, x=x), run_in_ort(cli.folder / "model.onnx", x=x), rtol=1e-6)


def test_convert_goes_to_ort_and_back(cli, layer):
    x = np.float32([[[0.1, 0.2, 0.3]]])
    expected = run_in_ort(cli.folder / "model.onnx", x=x)
    assert cli("convert", "model.onnx") == {"file": "model.ort"}
    assert cli("convert", "model.ort", "-o", "back.onnx") == {"file": "back.onnx"}
    assert cli("info", "model.ort")["inputs"] == cli("info", "model.onnx")["inputs"]
    onnx.checker.check_model(cli.folder / "back.onnx")
    for name in ("model.ort", "back.onnx"):
        np.testing.assert_allclose(run_in_ort(cli.folder / name, x=x), expected, rtol=1e-6)


def test_bench(cli, layer):
    result = cli("bench", "model.onnx", "--runs", "7", "--steps", "--level", "none")
    assert result["runs"] == 7
    assert result["inputs"] == {"x": {"dtype": "float32", "shape": [1, 128, 3]}}
    figures = [result["latency_ms"][name] for name in ("min", "p50", "p90", "p99", "max")]
    assert figures == sorted(figures)
    assert [(step["op"], step["calls"]) for step in result["steps"]][-2:] == [("MatMul", 1), ("Softmax", 1)]
    assert sum(kernel["ms"] for kernel in result["kernels"]) == pytest.approx(
        sum(step["ms"] for step in result["steps"]), abs=1e-5
    )


def test_bench_shares_named_sizes_and_fills_masks_with_ones(cli):
    cli.save("(int64[b,s] ids, int64[b,s] attention_mask) => (int64[b,s] y) { y = Div(ids, attention_mask) }")
    for flags, shape in [(["--shape", "ids=2x37"], [2, 37]), (["--input", "ids=[[1,2,3]]"], [1, 3])]:
        result = cli("bench", "model.onnx", "--seconds", "0", *flags)
        assert result["inputs"]["attention_mask"]["shape"] == shape


@pytest.mark.parametrize("shape", ["1x", "1,2,3", "1x-2x3", "99999999999999999999", "9999999999x9999999999x3"])
def test_bench_refuses_a_bad_shape(cli, layer, shape):
    assert "shape" in cli.error("bench", "model.onnx", "--shape", f"x={shape}")


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["launch"],
        ["run"],
        ["run", "model.onnx", "--wrong"],
        ["run", "model.onnx", "--level", "most"],
        ["run", "model.onnx", "--threads", "-1"],
        ["run", "model.onnx", "--config", "key"],
        ["run", "model.onnx", "--provider", "key=value"],
        ["optimize", "model.onnx"],
        ["bench", "model.onnx", "--runs", "0"],
    ],
)
def test_usage_errors_are_json_too(cli, words):
    assert cli.error(*words, status=2)


@pytest.mark.parametrize("words", [["info"], ["run"], ["bench"], ["optimize", "-o", "saved.onnx"]])
def test_a_missing_model_is_an_error_and_severity_4_is_silence(cli, words):
    assert "absent.onnx" in cli.error(*words, "absent.onnx")
    assert b"absent.onnx" in cli.process(*words, "absent.onnx").stderr
    assert cli.process(*words, "absent.onnx", "--log-severity", "4").stderr == b""


def test_logs_go_to_stderr(cli, layer):
    result = cli.process("run", "model.onnx", "-i", "x=[[[1,2,3]]]", "--log-severity", "0")
    assert list(json.loads(result.stdout)) == ["outputs"]
    assert b"tenspeed:" in result.stderr


def test_help_and_version_are_json_too(cli):
    assert any("--output-dir" in line for line in cli("run", "--help")["help"])
    assert cli("--version") == {"version": tenspeed.__version__}


def test_a_terminal_gets_tables(cli, layer):
    status, shown = cli.on_terminal("info", "model.onnx", "--report")
    assert status == 0
    assert "Input  Type\nx      float32 [batch,?,3]\n" in shown
    assert re.search(r"CPUExecutionProvider +in use", shown)
    status, shown = cli.on_terminal("bench", "model.onnx", "--runs", "2", "--steps")
    assert status == 0
    assert re.search(r"Latency +min +p50", shown)
    assert re.search(r"Calls +Operator +Kernel +Node", shown)


def test_a_terminal_gets_plain_errors(cli):
    status, shown = cli.on_terminal("info", "absent.onnx")
    assert status == 1
    assert shown.startswith("tenspeed: ") and "{" not in shown


def test_the_format_can_be_chosen(cli, layer):
    assert json.loads(cli.on_terminal("info", "model.onnx", "--format", "json")[1])["nodes"] == 3
    assert cli.process("info", "model.onnx", "--format", "text").stdout.startswith(b"Model ")


def test_tables_hold_no_control_characters(cli):
    model = parse(LAYER, w=WEIGHTS)
    model.producer_name = "a\x1b[1mb"
    cli.save(model)
    assert "a [1mb" in cli.on_terminal("info", "model.onnx")[1]
