import numpy as np
import onnx
import pytest

from support import parse
from tenspeed import backend

MODEL = parse("(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }")
A, B = np.float32([[5, 7], [1, 2]])


def test_inputs_go_by_position_or_by_name():
    prepared = backend.prepare(MODEL)
    for outputs in (prepared.run([A, B]), prepared.run({"b": B, "a": A}), backend.run_model(MODEL, (A, B))):
        assert [output.tolist() for output in outputs] == [[4, 5]]
    with pytest.raises(ValueError, match="got 1 values"):
        prepared.run(A)


def test_a_node_runs_at_the_opset_asked_for():
    newest = backend.run_node(onnx.helper.make_node("Clip", ["x", "", "most"], ["y"]), [A, np.float32(6)])
    old = backend.run_node(onnx.helper.make_node("Clip", ["x"], ["y"], max=6.0), [A], opset_version=7)
    assert newest[0].tolist() == old[0].tolist() == [5, 6]


def test_another_device_is_refused():
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA:0")
    with pytest.raises(ValueError, match="must be CPU"):
        backend.prepare(MODEL, "CUDA")
