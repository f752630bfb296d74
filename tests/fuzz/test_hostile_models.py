"""A small model that asks for too much, or for nonsense, gets an error or its empty answer at once."""

import itertools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import tenspeed
from support import LEVELS, parse, session

HUGE = 2**50


def ints(*values):
    return np.array(values, np.int64)


def empty(*shape):
    return np.zeros(shape, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def forms_of(nodes, opset, values):
    """The model with its values as constants, which are folded at load, and with the first of them fed."""
    yield parse(f"() => (y) {{ {nodes} }}", opset, **values), {}
    first, *_ = values
    rest = {name: value for name, value in values.items() if name != first}
    yield parse(f"({first}) => (y) {{ {nodes} }}", opset, **rest), {first: values[first]}


def assert_fails(pattern, nodes, opset=21, **values):
    for model, feed in forms_of(nodes, opset, values):
        for level in LEVELS:
            with pytest.raises(Exception, match=pattern):
                session(model, level).run(None, feed)


def answers(nodes, opset=21, **values):
    forms = forms_of(nodes, opset, values)
    return [session(model, level).run(None, feed)[0] for model, feed in forms for level in LEVELS]


def chain(operator, length):
    """Each node takes the result of the one before twice."""
    names = ["x", *(f"t{i}" for i in range(length)), "y"]
    return " ".join(f"{after} = {operator}({before}, {before})" for before, after in itertools.pairwise(names))


TOO_MUCH_MEMORY = {
    "a filled tensor": ("y = ConstantOfShape(s)", {"s": ints(2**40)}),
    "an intermediate": ("t = ConstantOfShape(s)  y = ReduceSum(t)", {"s": ints(2**40)}),
    "a broadcast view": ("t = Expand(x, s)  y = ReduceSum(t)", {"x": ones(1), "s": ints(2**25, 2**25)}),
    "a product of nothing": ("y = MatMul(a, b)", {"a": empty(2**20, 0), "b": empty(0, 2**20)}),
    "strings": ("y = Tile(x, s)", {"x": np.array(["a" * 2**20], object), "s": ints(2**24)}),
    "empty parts": ("y = SplitToSequence(x)", {"x": empty(2**34, 0)}),
    "empty slices": ("y = Unique<axis = 0>(x)", {"x": empty(2**36, 0)}),
}


@pytest.mark.parametrize("case", TOO_MUCH_MEMORY)
def test_more_memory_than_the_machine_has(case):
    nodes, values = TOO_MUCH_MEMORY[case]
    assert_fails("out of memory: cannot allocate", nodes, **values)


def run_command(build_folder, model, folder, limit):
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    environment = os.environ | {"TENSPEED_MEMORY_LIMIT": limit, "PYTHONPATH": str(build_folder / "python")}
    script = "import sys, tenspeed; tenspeed.InferenceSession(sys.argv[1]).run(None, {})"
    command = [sys.executable, "-c", script, folder / "model.onnx"]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stderr


@pytest.mark.parametrize("elements", [2**18, 2**19], ids=["folded", "run"])
def test_the_limit_is_on_the_sum_of_all_tensors(elements, build_folder, tmp_path):
    nodes = " ".join(f"y{i} = ConstantOfShape<value = float[1] {{{i}}}>(s)" for i in range(20))
    model = parse(f"() => ({', '.join(f'y{i}' for i in range(20))}) {{ {nodes} }}", s=ints(elements))
    assert "the limit is 10000000 in all" in run_command(build_folder, model, tmp_path, "10000000")
    assert run_command(build_folder, model, tmp_path, "100000000") == ""


def test_a_limit_that_is_no_number(build_folder, tmp_path):
    model = parse("() => (y) { y = ConstantOfShape(s) }", s=ints(2**20))
    assert "must be a positive number of bytes, got '2G'" in run_command(build_folder, model, tmp_path, "2G")


def test_a_rank_that_doubles_at_each_node():
    assert_fails("at most 1024 axes", chain("Gather", 40), x=ints([0]))


def test_a_string_that_doubles_at_each_node():
    model = parse(f"() => (y) {{ {chain('StringConcat', 40)} }}", x=np.array("ab", object))
    with pytest.raises(Exception, match="a joined string may have at most"):
        session(model).run(None, {})


def test_a_shape_of_millions_of_sizes():
    nodes = "s = ConstantOfShape<value = int64[1] {1}>(n)  y = Reshape(x, s)"
    assert_fails("must list at most", nodes, x=ones(1), n=ints(2**21))


def test_sequences_do_not_nest():
    nodes = """s = SequenceConstruct(x)
        y = Loop(n, "", s) <body = turn (i, go, inner) => (go, outer) {
            outer = SequenceMap(s) <body = item (unused) => (same) { same = Identity(inner) }>
        }>"""
    assert_fails("expected a tensor", nodes, x=ones(1), n=np.int64(10**6))


def test_batch_statistics_of_nothing():
    nodes = "t, y, v = BatchNormalization<training_mode = 1>(x, p, p, p, p)"
    for mean in answers(nodes, x=empty(HUGE, 1, 0), p=ones(1)):
        assert mean.shape == (1,)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(
    "nodes",
    [
        'y = Loop("", "", x) <body = turn (i, go, v) => (go, v) { }>',
        'y = Loop("", "", x) <body = turn (i, go, v) => (go, w) { w = Neg(v) }>',
        "y = Scan<num_scan_inputs = 1, body = turn (v, row) => (v) { }>(x, rows)",
    ],
)
def test_an_endless_loop_of_constants_loads_and_can_be_stopped(nodes, level):
    opened = session(parse(f"() => (y) {{ {nodes} }}", x=ones(1), rows=empty(HUGE, 0)), level)
    options = tenspeed.RunOptions()
    threading.Timer(0.02, setattr, [options, "terminate", True]).start()
    with pytest.raises(Exception, match="terminate"):
        opened.run(None, {}, options)


def test_empty_weights_with_countless_columns():
    for y in answers("y = MatMul(x, w)", x=empty(0, 0), w=empty(0, HUGE)):
        assert y.shape == (0, HUGE)
