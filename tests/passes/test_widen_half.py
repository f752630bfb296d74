import ml_dtypes
import numpy as np
import onnx
import pytest
from rewriting import op, optimise, tensor, to_model, weights

from support import assert_same, session

x = tensor("n", 8, dtype=np.float16)
W = weights(8, 8).astype(np.float16)


def operators(opened):
    return [node["op"] for node in opened.report()["nodes"]]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_layers_are_converted_only_at_their_ends(dtype):
    given, w, values = tensor("n", 8, dtype=dtype), W.astype(dtype), weights(3, 8).astype(dtype)
    opened = session(to_model(op.Relu(given @ w + w[0]) @ w))
    assert operators(opened) == ["Cast", "FusedMatMul", "MatMul", "Cast"]
    wide = w.astype(np.float64)
    expected = np.maximum(values.astype(np.float64) @ wide + wide[0], 0) @ wide
    assert_same(opened.run(None, {opened.get_inputs()[0].name: values})[0], expected.astype(dtype))


def near_three(product):
    """The product is 3 - 2**-12, which float16 rounds to 3."""
    opened = session(to_model(product(tensor(1, 2, dtype=np.float16) @ np.float16([[3], [-(2**-12)]]))))
    return opened.run(None, {opened.get_inputs()[0].name: np.ones((1, 2), np.float16)})[0].item()


@pytest.mark.parametrize("read", [op.Floor, lambda y: op.Cast(y, to=onnx.TensorProto.INT32)])
def test_steps_see_the_rounded_value(read):
    assert near_three(read) == 3


def test_the_models_own_cast_still_rounds():
    def through_half(y):
        wide = op.Cast(y, to=onnx.TensorProto.FLOAT) + 2**-13
        return op.Cast(op.Cast(wide, to=onnx.TensorProto.FLOAT16), to=onnx.TensorProto.FLOAT)

    assert near_three(through_half) == 3


def test_embedding_table_stays_small():
    model = to_model(op.Gather(W, tensor("n", dtype=np.int64)) @ W)
    assert operators(session(model)) == ["Gather", "Cast", "MatMul", "Cast"]


def test_saved_model_keeps_its_types():
    saved = optimise(to_model(x @ W))[1]
    assert [each.data_type for each in saved.graph.initializer] == [onnx.TensorProto.FLOAT16]


def test_mixed_types_still_fail():
    model = to_model(x @ W)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights(8, 8), model.graph.initializer[0].name))
    with pytest.raises(Exception, match="float32"):
        session(model).run(None, {model.graph.input[0].name: np.ones((1, 8), np.float16)})
