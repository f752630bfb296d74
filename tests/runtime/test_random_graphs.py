"""Views, layouts, reused memory, threads and rewrites must not change an answer, however they meet."""

import collections
import itertools
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from random_graphs import random_graph

from support import LEVELS, TOLERANCES, session

INSTRUCTION_SETS = ["baseline", "avx2", "avxvnni", "avx512", "amx"]  # one that the machine lacks means its best
# Each graph gets one of these. The default level has the most to get wrong.
SETTINGS = list(itertools.product([*LEVELS, LEVELS[-1], LEVELS[-1]], INSTRUCTION_SETS))
QUICK = 2000
SLOW = int(os.environ.get("TENSPEED_RANDOM_GRAPHS", "100000"))


def is_close(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if actual.tobytes() == expected.tobytes():
        return True
    if expected.dtype.kind != "f":
        return False
    finite = np.isfinite(expected)
    if not finite.all():
        if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
            return False
        actual, expected = actual[finite], expected[finite]
    # Inputs and weights are of size 1, so a result that cancels to nearly nothing still has rounding of that scale.
    scale = np.abs(expected).max(initial=1)
    return np.abs(actual - expected).max(initial=0) <= TOLERANCES[expected.dtype.name] * scale


def check(seed, tally):
    g = random_graph(seed)
    data = g.model.SerializeToString()
    oracle = session(data, LEVELS[0], threads=1, config={"tenspeed.plain_kernels": "1"})
    expected = [oracle.run(None, feed) for feed in g.feeds]
    level, isa = SETTINGS[seed % len(SETTINGS)]
    opened = session(data, level, threads=1, config={"tenspeed.isa": isa})
    # The first feed comes again, to a plan that is kept and memory that others have used.
    order = [*range(len(g.feeds)), 0]
    # Compared only after all runs, as a later one must leave the earlier outputs alone.
    results = [opened.run(None, g.feeds[index]) for index in order]
    for index, outputs in zip(order, results, strict=True):
        for port, actual, wanted in zip(g.model.graph.output, outputs, expected[index], strict=True):
            assert is_close(actual, wanted), f"{port.name} for feed {index} at {level.name} with {isa}"
    if g.is_large:
        threads = 2 + seed % 3
        shared = session(data, level, threads=threads, config={"tenspeed.isa": isa})
        for feed, outputs in zip(g.feeds, results, strict=False):
            for port, actual, wanted in zip(g.model.graph.output, shared.run(None, feed), outputs, strict=True):
                assert np.array_equal(actual, wanted, equal_nan=True), f"{port.name} with {threads} threads"
    if tally is not None and level in LEVELS[2:]:
        fired = {each["name"] for each in opened.report()["passes"]}
        tally.update([*(("fired", name) for name in fired), *(("missed", name) for name in g.near_misses - fired)])


def check_all(seeds, tally=None):
    for seed in seeds:
        try:
            check(seed, tally)
        except Exception as error:
            text = onnx.printer.to_text(random_graph(seed).model)
            raise AssertionError(f"random_graph({seed}) fails: {error}\n{text[:20_000]}") from error


def test_random_graphs_give_the_plain_answer_and_reach_every_pass():
    tally = collections.Counter()
    check_all(range(QUICK), tally)
    page = (Path(__file__).parents[2] / "docs/optimizations.md").read_text()
    assert [name for name in re.findall(r"^\| `([a-z_]+)` \|", page, re.MULTILINE) if tally["fired", name] < 3] == []
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("random_*.py"))
    aimed_at = set(re.findall(r'(?:misses\(|Formula\(g, )"(\w+)"', sources))
    assert [name for name in aimed_at if tally["missed", name] == 0] == []


def test_random_graphs_come_back_from_the_cache_with_the_same_bits(tmp_path):
    for seed in range(300):
        g = random_graph(seed)
        data, config = g.model.SerializeToString(), {"tenspeed.cache_dir": str(tmp_path)}
        made, mapped = session(data, config=config), session(data, config=config)
        assert mapped.report()["cache"]["status"] == "hit", seed
        for actual, wanted in zip(mapped.run(None, g.feeds[0]), made.run(None, g.feeds[0]), strict=True):
            assert actual.tobytes() == wanted.tobytes(), seed


@pytest.mark.slow
def test_many_more_random_graphs():
    seeds = range(QUICK, QUICK + SLOW)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(pool.map(check_all, (seeds[first : first + 500] for first in range(0, SLOW, 500))))
