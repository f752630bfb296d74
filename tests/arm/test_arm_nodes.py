"""The node tests of the ONNX standard, with the exceptions that x86-64 has."""

import pytest
from emulated import EngineError
from node_cases import CASES, to_value
from test_onnx_nodes import LEVELS, assert_conforms, parameter


def item_type(port):
    kind = port.type.optional_type.elem_type if port.type.HasField("optional_type") else port.type
    return kind.sequence_type.elem_type.tensor_type.elem_type


@pytest.mark.parametrize(("case", "level"), [parameter(case, level) for case in CASES for level in LEVELS])
def test_node(engine, case, level, model_file):
    model_file.write_bytes(case.model.SerializeToString())
    ports = case.model.graph.input

    def check():
        engine.load(model_file, level)
        for inputs, outputs in case.data_sets:
            feed = {port.name: to_value(value) for port, value in zip(ports, inputs, strict=True)}
            actual = engine.run(feed, {port.name: item_type(port) for port in ports})
            assert_conforms(actual, to_value(list(outputs)), case)

    if case.name.startswith("test_regex_full_match") and not case.name.endswith("_empty"):
        with pytest.raises(EngineError, match="TENSPEED_WITH_REGEX"):  # the preset leaves it out
            check()
    else:
        check()


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    return tmp_path_factory.mktemp("nodes") / "model.onnx"
