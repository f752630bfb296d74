import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from rewriting import BASIC, EXTENDED, op, operators_left, operators_of, optimise, tensor, to_model, weights

from support import Level, session

MODEL = to_model(op.Relu(op.Identity(tensor("n", 4)) @ weights(4, 4) + weights(4)))


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        (Level.ORT_DISABLE_ALL, ["Identity", "MatMul", "Add", "Relu"]),
        (BASIC, ["MatMul", "Add", "Relu"]),
        (EXTENDED, ["FusedMatMul"]),
        (Level.ORT_ENABLE_ALL, ["FusedMatMul"]),
    ],
)
def test_levels_are_cumulative(level, expected):
    assert operators_left(MODEL, level) == expected


def test_report_counts_rewrites():
    counts = {each["name"]: each["rewrites"] for each in session(MODEL).report()["passes"]}
    assert counts == {"remove_redundant_node": 1, "fuse_matmul": 1, "fuse_epilogue": 1}


def test_passes_can_be_disabled():
    left = operators_left(MODEL, disabled="remove_redundant_node,fuse_epilogue")
    assert left == ["Identity", "FusedMatMul", "Relu"]


def test_unknown_pass_is_refused_with_the_documented_names():
    with pytest.raises(Exception, match="no pass 'fuse_all'") as error:
        session(MODEL, config={"tenspeed.disable_passes": "fuse_all"})
    page = (Path(__file__).parents[2] / "docs/optimizations.md").read_text()
    documented = re.findall(r"^\| `([a-z_]+)` \|", page, re.MULTILINE)
    assert sorted(str(error.value).partition("the passes are ")[2].split(", ")) == sorted(documented)


LENGTH = 100_000


@pytest.mark.parametrize(
    ("op_type", "more_inputs", "most_left", "expected"),
    [
        ("Identity", [], 0, [[1, 2], [3, 4]]),
        ("Transpose", [], 0, [[1, 2], [3, 4]]),
        ("Add", ["one"], LENGTH // 16, [[LENGTH + 1, LENGTH + 2], [LENGTH + 3, LENGTH + 4]]),
    ],
)
def test_long_chain(op_type, more_inputs, most_left, expected):
    """Quadratic work or recursion would not finish."""
    nodes = [onnx.helper.make_node(op_type, [f"v{i}", *more_inputs], [f"v{i + 1}"]) for i in range(LENGTH)]
    first, last = (onnx.helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [2, 2]) for i in (0, LENGTH))
    graph = onnx.helper.make_graph(
        nodes, "chain", [first], [last], [onnx.numpy_helper.from_array(np.float32(1), "one")]
    )
    loaded, saved = optimise(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]))
    assert len(operators_of(saved.graph)) <= most_left
    assert loaded.run(None, {"v0": np.float32([[1, 2], [3, 4]])})[0].tolist() == expected
