"""`tenspeed stage`, and --settings on the commands that run a model."""

import pytest

NEGATE = "(float16[n,3,h,8] images) => (float16[n,3,h,8] y) { y = Neg(images) }"
SPANS = ["inference", "inference.bind", "inference.run", "inference.get_outputs"]


@pytest.fixture(autouse=True)
def files(cli):
    cli.save(NEGATE)
    text = (
        '[inference]\nmodel = "model.onnx"\nbackend = "cpu"\n[tenspeed]\nthreads = 1\nconfig.tenspeed.isa = "baseline"'
    )
    (cli.folder / "pipeline.toml").write_text(text)


def test_the_playground_prints_the_provider_ports_and_percentiles(cli):
    answer = cli("stage", "pipeline.toml", "--frames", "20")
    tensor = {"dtype": "float16", "shape": [1, 3, 640, 8], "device": "cpu"}
    assert (answer["provider"], answer["device"], answer["frames"]) == ("CPUExecutionProvider", "cpu", 20)
    assert (answer["inputs"], answer["outputs"], list(answer["spans"])) == ({"images": tensor}, {"y": tensor}, SPANS)
    run = answer["spans"]["inference.run"]
    assert run["device_ms"] is None
    assert 0 < run["wall_ms"]["min"] <= run["wall_ms"]["p50"] <= run["wall_ms"]["p99"] <= run["wall_ms"]["max"]

    status, shown = cli.on_terminal("stage", "pipeline.toml")
    assert status == 0
    assert all(text in shown for text in ("Provider: CPUExecutionProvider on cpu", "[1,3,640,8]", "p99", *SPANS))


def test_its_errors_follow_the_json_rule(cli):
    assert cli.error("stage", "missing.toml") == f"{cli.folder}/missing.toml: no such file"
    assert "--frames" in cli.error("stage", "pipeline.toml", "--frames", "0", status=2)
    assert "fp8" in cli.error("stage", "pipeline.toml", "--config", "tenspeed.precision=fp8")


def test_settings_give_the_model_and_options_and_flags_override_them(cli):
    report = cli("info", "--report", "--settings", "pipeline.toml")["report"]
    assert (report["threads"], report["instruction_set"]) == (1, "baseline")
    usual = cli("info", "--report", "model.onnx")["report"]
    flags = ["--threads", "0", "--config", f"tenspeed.isa={usual['instruction_set']}"]
    assert cli("info", "--report", *flags, "--settings", "pipeline.toml")["report"] == usual
    assert "other.onnx: no such file" in cli.error("bench", "other.onnx", "--settings", "pipeline.toml")

    (cli.folder / "pipeline.toml").write_text("[tenspeed]\nthread = 1")
    assert "line 2: [tenspeed] has no key 'thread'" in cli.error("bench", "model.onnx", "--settings", "pipeline.toml")
    (cli.folder / "pipeline.toml").write_text("[tenspeed]")
    assert "model is required" in cli.error("bench", "--settings", "pipeline.toml", status=2)
