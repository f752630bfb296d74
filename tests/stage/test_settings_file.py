"""The TOML file, and the options that it stands for."""

from pathlib import Path

import pytest
from staging import PROFILE, detector, write_config

import tenspeed
from tenspeed.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile
from tenspeed.stage import Stage

ENGINE, CUDA, CPU = (f"{name}ExecutionProvider" for name in ("Tensorrt", "CUDA", "CPU"))
PIPELINE = """title = "the whole pipeline"

[camera]
model = 5

[inference]
backend = "onnxruntime_trt"   # or onnxruntime_cuda
model = "models/detector_fp16.onnx"
device = 1
fp16 = true
engine_cache = ".cache/engines"
timing_cache = "~/timing"
max_workspace_mb = 2048
enable_fallback_cuda = true
warmup_runs = 5

[input_profile]
name = "images"
min = [1, 3, 512, 512]
opt = [1, 3, 640, 640]
max = [1, 3, 960, 960]

[[session]]
started = 2026-01-01
"""


def read(text):
    Path("settings.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return tenspeed.Settings.from_path("settings.toml")


@pytest.mark.parametrize("text", [PIPELINE, "\ufeff" + PIPELINE, PIPELINE.replace("\n", "\r\n"), PIPELINE.rstrip()])
def test_the_file_maps_to_provider_options(text, monkeypatch):
    monkeypatch.setenv("HOME", "/home/camera")
    settings = read(text)
    assert settings.model == f"{Path.cwd()}/models/detector_fp16.onnx"
    assert list(settings.session_options._providers.items()) == [
        (
            ENGINE,
            {
                "device_id": "1",
                "trt_fp16_enable": "1",
                "trt_max_workspace_size": "2147483648",
                "trt_engine_cache_enable": "1",
                "trt_engine_cache_path": f"{Path.cwd()}/.cache/engines",
                "trt_timing_cache_enable": "1",
                "trt_timing_cache_path": "/home/camera/timing",
                "trt_profile_min_shapes": "images:1x3x512x512",
                "trt_profile_opt_shapes": "images:1x3x640x640",
                "trt_profile_max_shapes": "images:1x3x960x960",
            },
        ),
        (CUDA, {"device_id": "1"}),
        (CPU, {}),
    ]


@pytest.mark.parametrize(
    ("keys", "providers"),
    [
        ("", [ENGINE, CUDA, CPU]),
        ("backend = 'trt'\nenable_fallback_cuda = false", [ENGINE, CPU]),
        ("backend = 'onnxruntime_cuda'", [CUDA, CPU]),
        ("backend = 'cuda'\nenable_fallback_cuda = false", [CUDA, CPU]),
        ("backend = 'onnxruntime_cpu'", [CPU]),
    ],
)
def test_backends(keys, providers):
    chosen = read(f"[inference]\n{keys}").session_options._providers
    assert list(chosen) == providers
    assert chosen.get(ENGINE, {}).get("trt_fp16_enable", "0") == "0"


def test_the_table_of_session_options_reaches_a_session_and_a_stage():
    table = "[tenspeed]\nlevel = 'none'\nthreads = 1\nbatch = 8\n[tenspeed.config]\ntenspeed.isa = 'baseline'\n"
    path = write_config(PROFILE + table + "'tenspeed.plain_kernels' = true")
    session = tenspeed.InferenceSession(detector().SerializeToString(), tenspeed.SessionOptions.from_path(path))
    for report in (session.report(), Stage(path).report()):
        assert (report["threads"], report["instruction_set"], report["passes"]) == (1, "baseline", [])
        assert [node["kernel"] for node in report["nodes"]] == ["plain"] * 3
    settings = tenspeed.Settings.from_path(path)
    assert (settings.callers, settings.batch) == (1, 8)


def test_provider_options_replace_what_the_keys_give():
    table = f"[tenspeed.provider_options.{ENGINE}]\n"
    settings = read(table + "trt_fp16_enable = true\ntrt_builder_optimization_level = 2")
    expected = {"device_id": "0", "trt_fp16_enable": "1", "trt_builder_optimization_level": "2"}
    assert (settings.model, settings.session_options._providers[ENGINE]) == (None, expected)
    with pytest.raises(InvalidArgument, match=r"line 2: 'device_id' in .* must be given as 'device' in"):
        read(table + "device_id = 3")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("warmup_runs", "warm_up_runs", "line 15: [inference] has no key 'warm_up_runs'; the nearest is 'warmup_runs'"),
        ("fp16 =", "FP16 =", "line 10: [inference] has no key 'FP16'; the nearest is 'fp16'"),
        ("enable_fallback_cuda", "fallback", "line 14: [inference] has no key 'fallback'; the nearest is 'enable_f"),
        ('model = "', 'modle = "', "line 8: [inference] has no key 'modle'; the nearest is 'model'"),
        ("opt =", "optimal =", "line 20: [input_profile] has no key 'optimal'; the nearest is 'opt'"),
        ("fp16 = true", 'fp16 = "true"', "line 10: 'fp16' in [inference] must be true or false, got \"true\""),
        ("device = 1", "device = -1", "line 9: 'device' in [inference] must be a whole number from 0 to 65536, got -1"),
        ("2048", "2048.5", "line 13: 'max_workspace_mb' in [inference] must be a whole number from 0 to"),
        ('"onnxruntime_trt"', '"tensorrt"', 'line 7: \'backend\' in [inference] must be one of "auto", "trt",'),
        ("[1, 3, 640, 640]", '"1x3x640x640"', "line 20: 'opt' in [input_profile] must be a list of sizes"),
        ("[1, 3, 512, 512]", "[-1, 3, 512, 512]", "line 19: 'min' in [input_profile] must be a list of sizes"),
        ("960, 960", "960, 600", "line 21: 'max' in [input_profile] must be of the rank of 'opt', [1,3,640,640], and"),
        ("[1, 3, 640, 640]", "[3, 640, 640]", "line 20: 'opt' in [input_profile] must be of the rank of 'min'"),
        ("min = [1, 3, 512, 512]", "", "line 17: [input_profile] needs the key 'min'"),
        ('model = "models/detector_fp16.onnx"', "", "line 6: [inference] needs the key 'model'"),
        ("models/detector_fp16.onnx", "", "line 8: 'model' in [inference] must be the path of a model"),
        ("engines", r"\u0000", "line 11: 'engine_cache' in [inference] must be a string without a null character"),
        ("[input_profile]", "[[input_profile]]", "line 17: 'input_profile' must be one table"),
        ("[inference]", "[Inference]", "expected the table [inference] with the key 'model', got [Inference], [cam"),
        ("fp16 = true", "fp16 = yes", "line 10: expected TOML in UTF-8: "),
        ("device = 1", "device = 1\ndevice = 2", "line 10: expected TOML in UTF-8: "),
        ("[[session]]", "[tenspeed.config]\n'tenspeed.strict' = 2\n[[session]]", "line 23: config entry 'tenspeed.st"),
        ("[[session]]", "[" + "a." * 100_000 + "a]", "line 23: expected at most 1000 dots in a line"),
        ("2026-01-01", "[" * 100_000, "line 24: expected TOML in UTF-8: "),
        ("title", "#" * 2**20, "expected a TOML file of at most 1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_line(old, new, message):
    Path("stage.toml").write_text(PIPELINE.replace(old, new))
    with pytest.raises(InvalidArgument) as refusal:
        Stage.from_path("stage.toml")
    assert str(refusal.value).startswith(f"{Path.cwd()}/stage.toml: {message}")


def test_a_file_that_is_missing_empty_or_in_utf16():
    with pytest.raises(NoSuchFile, match=f"^{Path.cwd()}/stage.toml: no such file"):
        Stage.from_path("stage.toml")
    with pytest.raises(InvalidArgument, match=r"expected the table \[inference\] or \[tenspeed\], got nothing"):
        read("")
    with pytest.raises(InvalidArgument, match="line 1: expected TOML in UTF-8"):
        read(PIPELINE.encode("utf-16"))
