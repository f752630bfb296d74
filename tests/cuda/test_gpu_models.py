"""Whole models run on the GPU alone. TENSPEED_MODELS names a folder that already holds them."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from gpu_support import CPU, ENGINE, IS_REAL, on_gpu

from bench import llama
from bench.models import DEFAULT_FOLDER, NAMES, make_feed, model_path
from support import assert_same, parse, relative_l2, session
from tenspeed.quantization.float16 import convert_float_to_float16

pytestmark = pytest.mark.slow

FOLDER = Path(os.environ.get("TENSPEED_MODELS", DEFAULT_FOLDER))
# The emulator does about a billion operations a second.
SIZES = (
    [{}, {"batch": 2, "seq": 37, "height": 352, "width": 224}] if IS_REAL else [{"seq": 20, "height": 96, "width": 64}]
)
RUNS = 3 if IS_REAL else 1
# bench/gpu.py holds float16 to the stricter bound of twice PyTorch's own error.
FLOAT16_TOLERANCE = 1e-2


def assert_all_on_gpu(opened):
    report = opened.report()
    assert report["copies"] == []
    reasons = {node["refusals"][0]["reason"] for node in report["nodes"] if node["provider"] == CPU}
    assert reasons <= {"shape arithmetic stays on the host"}


def as_float16(feed):
    return {name: x.astype(np.float16) if x.dtype == np.float32 else x for name, x in feed.items()}


@pytest.mark.parametrize("precision", ["fp32", "fp16 model", "fp16 engine"])
@pytest.mark.parametrize("name", NAMES)
def test_benchmark_model(name, precision):
    path = model_path(name, FOLDER)
    if precision == "fp16 engine":
        opened = on_gpu(
            path, {"trt_fp16_enable": 1, "trt_builder_optimization_level": 3 if IS_REAL else 0}, provider=ENGINE
        )
    else:
        opened = on_gpu(path if precision == "fp32" else convert_float_to_float16(path))
    assert_all_on_gpu(opened)
    oracle = session(path)
    for sizes in SIZES:
        feed = make_feed(oracle, **sizes)
        (expected,) = oracle.run(None, feed)
        for _ in range(RUNS):
            (actual,) = opened.run(None, as_float16(feed) if precision == "fp16 model" else feed)
            assert relative_l2(actual, expected) <= (1e-4 if precision == "fp32" else FLOAT16_TOLERANCE)


def test_a_float16_detector_with_non_max_suppression():
    detector = convert_float_to_float16(model_path("yolov5s", FOLDER))
    text = """(float16[?,?,85] raw) => (int64[?,3] kept, float16[?,?] boxes, float16[?,?,85] all) {
        all = Identity(raw)  wide = Cast<to=1>(raw)  corners, object, classes = Split<axis=2>(wide, parts)
        products = Mul(object, classes)  scores = Transpose<perm=[0,2,1]>(products)
        kept = NonMaxSuppression<center_point_box=1>(corners, scores, most, overlap, least)
        places = Gather<axis=1>(kept, image_and_box)  boxes = GatherND(raw, places) }"""
    integers = {"parts": [4, 1, 80], "most": [5], "image_and_box": [0, 2]}
    constants = {name: np.int64(value) for name, value in integers.items()}
    tail = parse(text, opset=17, overlap=np.float32([0.45]), least=np.float32([0.25]), **constants)
    tail.ir_version = detector.ir_version
    opened = on_gpu(onnx.compose.merge_models(detector, tail, [("out", "raw")]))
    assert_all_on_gpu(opened)
    outputs = opened.run(None, as_float16(make_feed(opened, **SIZES[0])))
    assert len(outputs[0]) > 0
    assert_same(outputs, session(tail).run(None, {"raw": outputs[2]}))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_decoder_with_its_cache(tmp_path, monkeypatch, dtype):
    monkeypatch.setitem(llama.LLAMAS, "small", llama.Llama(2, 256, 512, 8, 2, 30000 if IS_REAL else 600))
    path = llama.llama_path("small", tmp_path)
    opened, oracle = (
        on_gpu(path if dtype == np.float32 else convert_float_to_float16(path)),
        session(path, config={"tenspeed.plain_kernels": "1"}),
    )
    assert_all_on_gpu(opened)
    for tokens, past in ((9, 0), (1, 9), (1, 10)):
        feed = llama.make_llama_feed(oracle, tokens, past)
        feed["input_ids"] %= 600
        actual = opened.run(None, feed if dtype == np.float32 else as_float16(feed))
        for ours, theirs in zip(actual, oracle.run(None, feed), strict=True):
            assert relative_l2(ours, theirs) <= (1e-4 if dtype == np.float32 else FLOAT16_TOLERANCE)
