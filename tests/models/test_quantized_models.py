"""Whole models from ONNX Runtime's quantiser, and a 4-bit decoder, against ONNX Runtime."""

import os
from pathlib import Path

import pytest

from bench.decoder import TOLERANCE
from bench.llama import llama_path, make_llama_feed
from bench.models import DEFAULT_FOLDER, make_feed, model_path
from bench.quantized import CASES, MOST_ERROR_OVER_ORT, quantized_path
from support import relative_l2, run_in_ort, session

pytestmark = pytest.mark.slow

FOLDER = Path(os.environ.get("TENSPEED_MODELS", DEFAULT_FOLDER))


@pytest.mark.parametrize("case", CASES)
def test_as_near_to_the_float_answer_as_ort_on_integer_kernels(case):
    name, _, form = case.rpartition("_")
    source = model_path(name, FOLDER)
    path = quantized_path(source, form)
    opened = session(path)
    for sizes in ({}, {"batch": 2, "seq": 37, "height": 352, "width": 224}):
        feed = make_feed(opened, **sizes)
        exact = run_in_ort(source, feed)
        allowed = MOST_ERROR_OVER_ORT * relative_l2(run_in_ort(path, feed), exact)
        assert relative_l2(opened.run(None, feed)[0], exact) <= allowed
    kernels = {node["kernel"] for node in opened.report()["nodes"]}
    assert kernels & {"integer_conv", "integer_gemm"}
    assert not kernels & {"gemm", "conv_pointwise", "conv_indirect"}


@pytest.mark.parametrize(("seq", "past"), [(1, 37), (19, 0), (5, 11)])
def test_a_4_bit_decoder(seq, past):
    path = llama_path("llama_1b", FOLDER)
    opened = session(path)
    feed = make_llama_feed(opened, seq, past)
    assert relative_l2(opened.run(None, feed)[0], run_in_ort(path, feed)[0]) <= TOLERANCE
