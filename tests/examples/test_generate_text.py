"""The text generation example, with SmolLM2-135M-Instruct's real weights. The first run downloads 270 MB."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from support import ort_session, relative_l2, session

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def example():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        return importlib.import_module("generate_text")


@pytest.fixture(scope="module")
def source(example, tmp_path_factory):
    path = tmp_path_factory.mktemp("decoder") / "float32.onnx"
    config = json.loads(Path(hf_hub_download(example.REPOSITORY, "config.json")).read_text())
    example.convert(config, hf_hub_download(example.REPOSITORY, "model.safetensors"), path)
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def tokens(example):
    tokenizer = example.Tokenizer.from_file(hf_hub_download(example.REPOSITORY, "tokenizer.json"))
    return np.array([tokenizer.encode(example.CHAT.format(example.QUESTION)).ids], np.int64)


def logits_of(opened, tokens):
    """All but the last token go in one run, and the last in another that reads the cache."""
    names = [port.name for port in opened.get_inputs() if port.name.startswith("past")]
    past, parts = [np.zeros((1, 3, 0, 64), np.float32)] * len(names), []
    for ids, seen in ((tokens[:, :-1], tokens[:, :-1]), (tokens[:, -1:], tokens)):
        feed = {"input_ids": ids, "attention_mask": np.ones_like(seen), **dict(zip(names, past, strict=True))}
        logits, *past = opened.run(None, feed)
        parts.append(logits)
    return np.concatenate(parts, axis=1)


def test_the_converted_model_is_the_published_one(example, source, tokens):
    import torch
    from transformers import AutoModelForCausalLM

    published = AutoModelForCausalLM.from_pretrained(example.REPOSITORY, dtype=torch.float32)
    with torch.no_grad():
        expected = published(torch.from_numpy(tokens)).logits.numpy()
    assert relative_l2(logits_of(session(source), tokens), expected) < 1e-4


def test_the_quantised_model_is_as_near_to_its_source_as_in_onnx_runtime(example, source, tokens, tmp_path):
    example.quantize(source, target := tmp_path / "quantized.onnx", 4)
    assert target.stat().st_size < source.stat().st_size / 5
    expected = logits_of(session(source), tokens)
    ours, theirs = (relative_l2(logits_of(engine(target), tokens), expected) for engine in (session, ort_session))
    assert 0 < ours <= 1.25 * theirs


@pytest.mark.parametrize("bits", ["4", "8"])
def test_it_answers_the_question(bits):
    words = [sys.executable, EXAMPLES / "generate_text.py", "What is the capital of Italy?", "--bits", bits]
    result = subprocess.run([*words, "--tokens", "16"], capture_output=True, text=True, check=True)
    assert "Rome" in result.stdout
    assert re.search(r"[\d.]+ tokens a second", result.stderr)
