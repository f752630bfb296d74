"""ONNX's node tests and the random graphs of the CPU's tests, on the GPU. Most of their time goes to compiling."""

import os

import numpy as np
import onnx
import pytest
from gpu_support import CUDA, EXACT, kernels, on_gpu, plain
from node_cases import CASES, to_value
from random_graphs import random_graph
from test_onnx_nodes import assert_conforms, expected_failure
from test_random_graphs import is_close

from support import LEVELS, relative_l2

QUICK = 6
SLOW = int(os.environ.get("TENSPEED_RANDOM_GPU_GRAPHS", "150"))

# Their expected values are rounded to float16 at every step, and differ from ours in the last two bits.
ROUNDED_AT_EVERY_STEP = [
    "test_attention_4d_fp16",
    "test_attention_4d_causal_fp16",
    "test_attention_4d_causal_fp16_expanded",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [case for case in CASES if not expected_failure(case, "default") and case.name not in ROUNDED_AT_EVERY_STEP],
    ids=lambda case: case.name,
)
def test_node(case):
    opened = on_gpu(case.model, strict=False)
    if not any(node["provider"] == CUDA for node in opened.report()["nodes"]):
        pytest.skip("the CPU runs all of it")
    names = [port.name for port in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        feed = dict(zip(names, map(to_value, inputs), strict=True))
        assert_conforms(opened.run(None, feed), to_value(list(outputs)), case)


@pytest.mark.slow
@pytest.mark.parametrize("name", ROUNDED_AT_EVERY_STEP)
def test_float16_attention_is_nearer_the_truth_than_the_node_test_expects(name):
    (case,) = (case for case in CASES if case.name == name)
    ((inputs, (expected,)),) = case.data_sets
    q, k, v = (to_value(x).astype(np.float64) for x in inputs)
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]))
    weights = np.tril(weights) if "causal" in name else weights
    exact = weights / weights.sum(3, keepdims=True) @ v
    feed = {port.name: to_value(x) for port, x in zip(case.model.graph.input, inputs, strict=True)}
    assert relative_l2(on_gpu(case.model, strict=False).run(None, feed)[0], exact) < relative_l2(
        to_value(expected), exact
    )


@pytest.mark.parametrize(
    "seed", [*range(QUICK), *(pytest.param(QUICK + i, marks=pytest.mark.slow) for i in range(SLOW))]
)
def test_random_graph(seed):
    g = random_graph(seed)
    level = [LEVELS[-1], LEVELS[-1], LEVELS[2], LEVELS[0]][seed % 4]
    opened, oracle = on_gpu(g.model, EXACT, level, strict=False), plain(g.model)
    feeds = [*g.feeds, g.feeds[0], g.feeds[0]]
    # Compared only after all runs, as a later one must leave the earlier outputs alone.
    for feed, outputs in [(feed, opened.run(None, feed)) for feed in feeds]:
        for port, actual, wanted in zip(g.model.graph.output, outputs, oracle.run(None, feed), strict=True):
            assert is_close(actual, wanted), (
                f"{port.name} by {kernels(opened)} in {onnx.printer.to_text(g.model)[:9000]}"
            )
