"""Both modules against the native build."""

import os
from pathlib import Path

import numpy as np
import pytest
from node_cases import CASES, to_value
from places import PLACES, case, has_array_type, outputs_of
from random_models import KINDS

from bench.models import DEFAULT_FOLDER, make_feed, model_path
from support import Level, assert_same, session

both_modules = pytest.mark.parametrize("simd", ["fixed", "relaxed"])

# The web build has no RE2.
LEFT_OUT = ("test_regex_full_match",)
# Without a seed, each run draws other numbers.
RANDOM = ("test_bernoulli",)


def disagreements(names, answers, expected):
    found = []
    for name, answer, outputs in zip(names, answers, expected, strict=True):
        try:
            assert_same(outputs_of(answer), outputs)
        except AssertionError as error:
            found.append(f"{name}: {str(error)[:300]}")
    return found


def can_be_returned(value):
    return all(map(can_be_returned, value)) if isinstance(value, list) else value is None or has_array_type(value)


@pytest.fixture(scope="module")
def node_cases():
    """The standard's node tests whose values JavaScript can hold, each with its feed and the native outputs."""
    found = {}
    for test in CASES:
        inputs, outputs = map(to_value, map(list, test.data_sets[0]))
        if test.name.startswith(LEFT_OUT + RANDOM) or not all(map(has_array_type, inputs)):
            continue
        if can_be_returned(outputs) and not test.name.endswith(("jpeg2k_rgb", "tiff_rgb", "webp_rgb")):
            feed = dict(zip((port.name for port in test.model.graph.input), inputs, strict=True))
            found[test.name] = (case(test.model, feed), session(test.model).run(None, feed))
    assert len(found) > 0.8 * len(CASES)
    return found


@both_modules
def test_node_tests_of_the_standard(program, node_cases, simd):
    cases, expected = zip(*node_cases.values(), strict=True)
    answers = program.perform(PLACES["node"], "answer", {"simd": simd}, cases=cases)
    assert disagreements(node_cases, answers, expected) == []


@both_modules
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_vector_kernels_match_plain_ones(program, kind, simd):
    seeds = range(60)
    made = [kind(np.random.default_rng(seed)) for seed in seeds]
    plain = {"tenspeed.plain_kernels": "1"}
    expected = [session(model, Level.ORT_DISABLE_ALL, config=plain).run(None, feed) for model, feed in made]
    answers = program.perform(PLACES["node"], "answer", {"simd": simd}, cases=[case(*each) for each in made])
    assert disagreements(seeds, answers, expected) == []


@both_modules
@pytest.mark.parametrize("place", ["node", "isolated_page"])
@pytest.mark.parametrize("name", ["resnet50", "mobilenetv3", "minilm"])
def test_whole_models_match_whatever_the_threads(program, name, place, simd):
    path = model_path(name, Path(os.environ.get("TENSPEED_MODELS", DEFAULT_FOLDER)))
    if not (link := program.folder / path.name).exists():
        link.symlink_to(path.resolve())
    native = session(path)
    feed = make_feed(native)
    cases = [case(path.name, feed, intraOpNumThreads=threads) for threads in (1, 2)]
    alone, together = program.perform(PLACES[place], "answer", {"simd": simd}, cases=cases)
    assert_same(outputs_of(alone), native.run(None, feed))
    assert together == alone | {"threads": 2, "simd": simd}
