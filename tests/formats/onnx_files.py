"""What the tests of the ONNX reader and writer share."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support import Level, assert_same, parse, run_in_ort, session

X = np.array([1, -2, 3], np.float32)


def load(model):
    return session(model, Level.ORT_DISABLE_ALL)


def run(model, **feed):
    outputs = load(model).run(None, feed)
    return outputs[0] if len(outputs) == 1 else outputs


def assert_refused(model, error, pattern):
    with pytest.raises(error, match=pattern):
        load(model)


def save(model, folder, level=Level.ORT_DISABLE_ALL):
    """The path of the model as Tenspeed writes it."""
    path = str(folder / "saved.onnx")
    session(model, level, save_to=path)
    onnx.checker.check_model(path, full_check=True)
    return path


def assert_gives(model, expected, folder, **feed):
    """Checks the model's answer, and that of the saved model in both engines."""
    assert_same(run(model, **feed), expected)
    for level in (Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL):
        saved = save(model, folder, level)
        assert_same(run(saved, **feed), expected)
        assert_same(run_in_ort(saved, **feed), expected)


def with_functions(graph, *functions, opset=21):
    """A model whose functions are in the domain "f", and use its opset unless they have a header of their own."""
    imports = f'opset_import: ["": {opset}, "f": 1]'
    definitions = (text if text.lstrip().startswith("<") else f'<domain: "f", {imports}> {text}' for text in functions)
    return parse(f"<ir_version: 10, {imports}> model {graph} {' '.join(definitions)}")


def returning(tensor):
    """A model whose output is the tensor, as an initializer."""
    output = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
    graph = helper.make_graph([], "returning", [], [output], [tensor])
    return helper.make_model(
        graph, ir_version=onnx.IR_VERSION, opset_imports=[helper.make_opsetid("", onnx.defs.onnx_opset_version())]
    )


def field(number, payload):
    """A length-delimited protobuf field, for bytes that the onnx package will not write."""

    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    return varint(number << 3 | 2) + varint(len(payload)) + payload
