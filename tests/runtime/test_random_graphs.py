"""Views, layouts, reused memory and fusions must not change an answer, however they meet."""

import os

import numpy as np
import onnx
import pytest
from random_graphs import random_model

from support import LEVELS, TOLERANCES, session

INSTRUCTION_SETS = ["baseline", "avx2", "avx512"]  # one that the machine lacks means the best that it has
GROUP = 50
QUICK = 250
SLOW = int(os.environ.get("TENSPEED_RANDOM_GRAPHS", "1500"))


def assert_close(actual, expected, where):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
    if expected.dtype.kind != "f":
        assert np.array_equal(actual, expected), where
        return
    # Inputs and weights are of size 1, so a result that cancels to nearly nothing still has rounding of that scale.
    scale = np.abs(expected).max(initial=1)
    assert np.abs(actual - expected).max(initial=0) <= TOLERANCES[expected.dtype.name] * scale, where


def check(seed):
    model, feeds = random_model(seed)
    data = model.SerializeToString()
    oracle = session(data, LEVELS[0], config={"tenspeed.plain_kernels": "1"})
    expected = [oracle.run(None, feed) for feed in feeds]
    for level in LEVELS:
        for isa in INSTRUCTION_SETS:
            opened = session(data, level, config={"tenspeed.isa": isa})
            # The first feed comes again, to a plan that is kept and memory that others have used.
            order = [*range(len(feeds)), 0]
            # Compared only after all runs, as a later one must leave the earlier outputs alone.
            for index, outputs in [(index, opened.run(None, feeds[index])) for index in order]:
                for port, actual, wanted in zip(model.graph.output, outputs, expected[index], strict=True):
                    assert_close(actual, wanted, f"{port.name} for feed {index} at {level.name} with {isa}")


def check_group(first):
    for seed in range(first, first + GROUP):
        try:
            check(seed)
        except Exception as error:
            text = onnx.printer.to_text(random_model(seed)[0])
            raise AssertionError(f"random_model({seed}) fails: {error}\n{text[:20_000]}") from error


@pytest.mark.parametrize("first", range(0, QUICK, GROUP))
def test_random_graphs_give_the_plain_answer(first):
    check_group(first)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(QUICK, QUICK + SLOW, GROUP))
def test_many_more_random_graphs(first):
    check_group(first)
