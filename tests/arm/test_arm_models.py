"""Whole models against ONNX Runtime on the host, and the choice of kernels."""

import json

import numpy as np
import onnx
import pytest
from emulated import BUILD, MODELS, Engine, EngineError, emulator

from bench import decoder, llama
from bench.__main__ import TOLERANCES
from bench.models import make_feed, model_path
from bench.quantized import MOST_ERROR_OVER_ORT, quantized_path
from support import call, ort_session, parse, relative_l2, run_in_ort

SHORT_TEXT = {"seq": 13}


@pytest.fixture
def product(tmp_path):
    path = tmp_path / "product.onnx"
    onnx.save(parse("(float[2,32] x) => (float[2,3] y) { y = MatMul(x, w) }", w=np.ones((32, 3), np.float32)), path)
    return path


@pytest.mark.parametrize(
    ("core", "isa", "precisions"),
    [("cortex-a53", "baseline", []), ("cortex-a76", "dotprod", ["fp16"]), ("max", "i8mm", ["fp16", "bf16"])],
)
def test_one_binary_uses_what_the_core_has(product, core, isa, precisions):
    with Engine(core) as engine:
        assert engine.load(product) == {"isa": isa, "precision": "fp32", "kernels": ["gemm"]}
        assert engine.load(product, config={"tenspeed.isa": "i8mm"})["isa"] == isa
        assert engine.load(product, config={"tenspeed.isa": "baseline"})["isa"] == "baseline"
        for wanted in ("fp16", "bf16"):
            report = engine.load(product, config={"tenspeed.precision": wanted})
            expected = (wanted, [f"gemm_{wanted}"]) if wanted in precisions else ("fp32", ["gemm"])
            assert (report["precision"], report["kernels"]) == expected
            assert engine.run({"x": np.ones((2, 32), np.float32)})[0].tolist() == [[32] * 3] * 2
        with pytest.raises(EngineError, match="must be one of baseline, dotprod, i8mm, got 'avx2'"):
            engine.load(product, config={"tenspeed.isa": "avx2"})


def test_the_command_runs_a_model(cpu, product):
    printed = call(*emulator(cpu), BUILD / "tenspeed", "run", product, "--input", f"x={[[1] * 32] * 2}")
    assert json.loads(printed)["outputs"]["y"]["data"] == [[32] * 3] * 2


@pytest.mark.parametrize("name", ["mobilenetv3", "minilm"])
def test_a_float_model(engine, name):
    path = model_path(name, MODELS)
    feed = make_feed(ort_session(path), **SHORT_TEXT)
    engine.load(path)
    assert relative_l2(engine.run(feed)[0], run_in_ort(path, feed)) <= TOLERANCES["fp32"]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("name", ["mobilenetv3", "minilm"])
def test_a_model_in_16_bits(name, precision):
    path = model_path(name, MODELS)
    feed = make_feed(ort_session(path), **SHORT_TEXT)
    with Engine("max") as engine:
        assert f"gemm_{precision}" in engine.load(path, config={"tenspeed.precision": precision})["kernels"]
        assert relative_l2(engine.run(feed)[0], run_in_ort(path, feed)) <= TOLERANCES["bf16"]


@pytest.mark.parametrize(("name", "form"), [("mobilenetv3", "qdq"), ("minilm", "dyn")])
def test_an_8_bit_model_is_as_near_to_the_float_answer_as_in_ort(engine, name, form):
    source = model_path(name, MODELS)
    path = quantized_path(source, form)
    feed = make_feed(ort_session(source), **SHORT_TEXT)
    exact = run_in_ort(source, feed)
    assert {"integer_conv", "integer_gemm"} & set(engine.load(path)["kernels"])
    assert relative_l2(engine.run(feed)[0], exact) <= MOST_ERROR_OVER_ORT * relative_l2(run_in_ort(path, feed), exact)


@pytest.mark.parametrize(("seq", "past"), [(1, 37), (19, 0)])
def test_a_4_bit_decoder(engine, monkeypatch, seq, past):
    monkeypatch.setitem(llama.LLAMAS, "llama_small", llama.Llama(2, 256, 704, 4, 2, 1000))
    path = llama.llama_path("llama_small", MODELS)
    feed = llama.make_llama_feed(ort_session(path), seq, past)
    feed["input_ids"] %= 1000
    assert "nbits_gemm_int8" in engine.load(path)["kernels"]
    assert relative_l2(engine.run(feed)[0], run_in_ort(path, feed)[0]) <= decoder.TOLERANCE
