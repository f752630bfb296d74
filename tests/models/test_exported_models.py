"""Models that PyTorch exports with their published weights, against ONNX Runtime.

The first run downloads 3 GB and exports for ten minutes. `pytest --cache-clear` frees the 12 GB of exports.
"""

import numpy as np
import pytest
from exported import Exports, Variant

from bench.models import make_input
from support import assert_same, ort_session, session

pytestmark = pytest.mark.slow

TEXT = np.int64([[101, 2023, 2003, 2019, 2742, 6251, 2000, 4372, 102], [101, 7592, 2088, 1010, 2153, 102, 0, 0, 0]])


@pytest.fixture(scope="session")
def exports(request):
    made = Exports(request.config.cache.mkdir("exports"))
    yield made
    made.exporter.shutdown()


def variants(family, dynamo_in_full=False):
    """Every layer has the same form, so most exports keep only the first."""
    return [
        Variant(family, "torchscript", "eager"),
        Variant(family, "torchscript", "sdpa", layers=1),
        Variant(family, "dynamo", "eager", layers=1),
        Variant(family, "dynamo", "sdpa", layers=0 if dynamo_in_full else 1),
    ]


def encoder_feed(family):
    rng = np.random.default_rng(0)
    if family in ("bert", "t5"):
        return {"input_ids": TEXT, "attention_mask": np.sign(TEXT)}
    if family == "whisper":
        return {"input_features": make_input("images", [1, 1, 80, 3000], rng)[0] / 2}
    if family == "wav2vec2":
        return {"input_values": make_input("images", [1, 1, 1, 6000], rng)[0, 0]}
    return {"pixel_values": make_input("images", [1, 3, 224, 224] if family == "vit" else [1, 3, 130, 160], rng)}


def run_by_name(opened, feed):
    outputs = opened.run(None, {port.name: feed[port.name] for port in opened.get_inputs()})
    return {port.name: value for port, value in zip(opened.get_outputs(), outputs, strict=True)}


class Pair:
    """One model in both engines. In ours, all its attention must be fused."""

    def __init__(self, path):
        self.ours, self.theirs = session(path), ort_session(path)
        nodes = self.ours.report()["nodes"]
        assert {node["kernel"] for node in nodes if node["op"] in ("Attention", "Softmax")} == {"attention"}

    def run(self, our_feed, their_feed):
        actual, expected = run_by_name(self.ours, our_feed), run_by_name(self.theirs, their_feed)
        for name, value in expected.items():
            assert_same(actual[name], value, where=name)
        return actual, expected


@pytest.mark.parametrize(
    "variant",
    [
        *variants("bert", dynamo_in_full=True),
        Variant("bert", "dynamo23", "sdpa", layers=1),
        *variants("vit"),
        *variants("detr")[:3],
        *variants("wav2vec2"),
    ],
    ids=str,
)
def test_encoder(exports, variant):
    feed = encoder_feed(variant.family)
    Pair(exports.path(variant, part="encoder")).run(feed, feed)


def empty_past(opened, batch, dtype=np.float32):
    ports = [port for port in opened.get_inputs() if port.name.startswith("past_key_values")]
    return {port.name: np.zeros((batch, port.shape[1], 0, port.shape[3]), dtype) for port in ports}


def decode(first_step, later_steps, prompt, mask, states):
    """Each engine goes on from its own cache. The third step reads two tokens at once."""
    tokens = prompt
    for step, pair in enumerate([first_step, *[later_steps] * 3]):
        positions = np.maximum(mask.cumsum(1) - 1, 0)[:, -tokens.shape[1] :]
        feed = {"input_ids": tokens, "attention_mask": mask, "position_ids": positions}
        feed["use_cache_branch"] = np.array([step > 0])
        results = pair.run(*(state | feed for state in states))
        for state, outputs in zip(states, results, strict=True):
            presents = {name: value for name, value in outputs.items() if name != "logits" and value.size}
            state |= {name.replace("present", "past_key_values"): value for name, value in presents.items()}
        tokens = results[1]["logits"][:, -1].argsort()[:, -2 if step == 1 else -1 :]
        mask = np.hstack([mask, np.ones_like(tokens)])


def decoders(exports, variant):
    """For the first step and for later ones."""
    if not variant.part:
        return [Pair(exports.path(variant, part=part)) for part in ("decoder", "decoder_with_past")]
    return [Pair(exports.path(variant))] * 2


@pytest.mark.parametrize(
    "variant",
    [
        *variants("gpt2", dynamo_in_full=True),
        Variant("gpt2", "torchscript", "eager", part="decoder_merged"),
        Variant("gpt2", "dynamo", "eager", layers=1, part="decoder_merged"),
        Variant("llama", "torchscript", "eager", part="decoder_with_past"),
        Variant("llama", "torchscript", "sdpa", layers=1, part="decoder_with_past"),
        Variant("llama", "dynamo", "eager", layers=1, part="decoder_with_past"),
        Variant("llama", "dynamo", "sdpa", layers=2, part="decoder_with_past"),
        Variant("llama", "dynamo23", "sdpa", layers=1, part="decoder_with_past"),
    ],
    ids=str,
)
def test_language_model_decodes(exports, variant):
    first_step, later_steps = decoders(exports, variant)
    prompt = np.int64([[464, 3139, 286, 4881, 318], [0, 0, 15496, 11, 616]])
    decode(first_step, later_steps, prompt, np.sign(prompt), [empty_past(first_step.ours, 2) for _ in range(2)])


@pytest.mark.parametrize(
    "variant",
    [
        *variants("t5", dynamo_in_full=True),
        Variant("t5", "dynamo23", "sdpa", layers=1),
        Variant("t5", "torchscript", "eager", part="decoder_merged"),
        *variants("whisper"),
        Variant("whisper", "torchscript", "eager", part="decoder_merged"),
    ],
    ids=str,
)
def test_encoder_and_decoder(exports, variant):
    feed = encoder_feed(variant.family)
    encoded = Pair(exports.path(variant, part="encoder")).run(feed, feed)
    first_step, later_steps = decoders(exports, variant)
    prompt = np.int64([[0], [0]] if variant.family == "t5" else [[50258, 50259, 50359]])
    shared = empty_past(first_step.ours, len(prompt)) | {"encoder_attention_mask": np.sign(TEXT)}
    states = [shared | {"encoder_hidden_states": each["last_hidden_state"]} for each in encoded]
    decode(first_step, later_steps, prompt, np.ones_like(prompt), states)


@pytest.mark.parametrize(
    "variant",
    [
        Variant("bert", "torchscript", "eager", part="encoder", dtype="float16"),
        Variant("vit", "torchscript", "eager", layers=2, part="encoder", dtype="float16"),
        Variant("llama", "torchscript", "eager", layers=2, part="decoder_with_past", dtype="float16"),
    ],
    ids=str,
)
def test_float16_model_runs_on_the_float32_kernels(exports, variant):
    ours, theirs = session(exports.path(variant)), ort_session(exports.path(variant))
    feed = encoder_feed("vit" if variant.family == "vit" else "bert") | {"position_ids": np.indices(TEXT.shape)[1]}
    feed = {name: value.astype(np.float16) if value.dtype.kind == "f" else value for name, value in feed.items()}
    feed |= empty_past(ours, len(TEXT), np.float16)
    assert_same(*(list(run_by_name(opened, feed).values()) for opened in (ours, theirs)))
    assert not [node for node in ours.report()["nodes"] if "MatMul" in node["op"] and node["kernel"] == "plain"]
