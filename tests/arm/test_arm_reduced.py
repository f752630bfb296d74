"""A build that keeps only what mobilenetv3 needs."""

import numpy as np
import onnx
import pytest
from emulated import MODELS, Engine, EngineError

from bench.__main__ import TOLERANCES
from bench.models import make_feed, model_path
from support import ROOT, call, ort_session, parse, relative_l2, run_in_ort

BUILD = ROOT / "build/arm64-reduced"


@pytest.fixture(scope="module")
def model():
    return model_path("mobilenetv3", MODELS)


@pytest.fixture(scope="module")
def build(model):
    call("cmake", "--preset", "arm64-reduced", f"-DTENSPEED_REDUCE_TO={model}", cwd=ROOT)
    call("cmake", "--build", BUILD, "--target", "tenspeed_onnxruntime", "serve_sessions")
    return BUILD


@pytest.fixture(scope="module")
def reduced(cpu, build):
    with Engine(cpu, build) as started:
        yield started


@pytest.mark.parametrize("library", ["libtenspeed.so", "onnxruntime/libonnxruntime.so"])
def test_it_is_under_one_and_a_half_megabytes(build, library, tmp_path):
    call("aarch64-linux-gnu-strip", build / library, "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").stat().st_size < 1_500_000


def test_its_model_runs_on_the_kernels_of_the_full_build(reduced, engine, model):
    assert reduced.load(model) == engine.load(model)
    feed = make_feed(ort_session(model))
    assert relative_l2(reduced.run(feed)[0], run_in_ort(model, feed)) <= TOLERANCES["fp32"]


def test_another_model_is_told_all_the_operators_that_are_missing(reduced, tmp_path):
    text = "(float[3] x) => (float[3] y) { a = Erf(x)  b = Relu(a)  c = Softmax(b)  y = Sigmoid(c) }"
    onnx.save(parse(text), tmp_path / "other.onnx")
    missing = r"missing from this reduced build: Erf \(opset 21\), Sigmoid \(opset 21\), Softmax \(opset 21\)$"
    with pytest.raises(EngineError, match=missing):
        reduced.load(tmp_path / "other.onnx")


def test_another_model_is_told_the_type_that_is_missing(reduced, tmp_path):
    onnx.save(parse("(double[3] x) => (double[3] y) { y = Relu(x) }"), tmp_path / "other.onnx")
    reduced.load(tmp_path / "other.onnx")
    with pytest.raises(EngineError, match=r"Relu.*float64 is missing from this reduced build"):
        reduced.run({"x": np.zeros(3)})
