import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_files import X, assert_refused, field, returning, run, save

from support import assert_same, parse
from tenspeed.capi import onnxruntime_pybind11_state as errors

NUMERIC_TYPES = [name for name in TensorProto.DataType.keys() if name not in ("UNDEFINED", "STRING")]  # noqa: SIM118


def sample(type_name, count):
    dtype = helper.tensor_dtype_to_np_dtype(getattr(TensorProto, type_name))
    if type_name == "FLOAT8E8M0":
        values = [1, 2, 0.5]
    elif type_name.startswith("COMPLEX"):
        values = [1 + 2j, -3j, 0.5]
    elif type_name.startswith("UINT") or type_name == "BOOL":
        values = [3, 0, 1, 2, 1]
    else:
        values = [1, -2, 0, -1, 1]
    return np.resize(np.array(values), count).astype(dtype)


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape, actual.tolist()) == (expected.dtype, expected.shape, expected.tolist())


@pytest.mark.parametrize("count", [0, 7, 20001])
@pytest.mark.parametrize("type_name", NUMERIC_TYPES)
def test_raw_data_is_read_and_written(type_name, count, tmp_path):
    array = sample(type_name, count)
    model = returning(numpy_helper.from_array(array, "w"))
    assert_identical(run(model), array)
    assert_identical(numpy_helper.to_array(onnx.load(save(model, tmp_path)).graph.initializer[0]), array)


@pytest.mark.parametrize("count", [7, 2001])
@pytest.mark.parametrize("type_name", NUMERIC_TYPES)
def test_typed_fields(type_name, count):
    array = sample(type_name, count)
    tensor = helper.make_tensor("w", getattr(TensorProto, type_name), array.shape, array)
    assert not tensor.raw_data
    assert_identical(run(returning(tensor)), array)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64, np.uint64])
def test_extreme_integers_in_typed_fields(dtype):
    array = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    tensor = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(array.dtype), [2], array)
    assert_identical(run(returning(tensor)), array)


@pytest.mark.parametrize(
    ("data_type", "elements", "expected"),
    [
        (TensorProto.FLOAT, b"\x25" + struct.pack("<f", 1.5) + field(4, struct.pack("<2f", 2, 3)), [1.5, 2, 3]),
        (TensorProto.INT64, b"\x38\x05\x38\x06" + field(7, b"\x07"), [5, 6, 7]),
    ],
)
def test_unpacked_and_packed_elements_may_mix(data_type, elements, expected):
    tensor = TensorProto(name="w", data_type=data_type, dims=[3])
    model = returning(tensor)
    del model.graph.initializer[:]
    graph = model.graph.SerializeToString() + field(5, tensor.SerializeToString() + elements)
    model.ClearField("graph")
    assert run(model.SerializeToString() + field(7, graph)).tolist() == expected


def test_strings(tmp_path):
    array = np.array([["", "é"], ["two words", "long " * 1000]], object)
    model = returning(numpy_helper.from_array(array, "w"))
    assert_identical(run(model), array)
    assert_identical(run(save(model, tmp_path)), array)


def test_any_nonzero_byte_is_true():
    tensor = TensorProto(name="w", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\x00\x02\xff")
    assert run(returning(tensor)).view(np.uint8).tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("attribute", "declared", "expected"),
    [
        ("value = int32[2] {4, 5}", "int32[2]", np.array([4, 5], np.int32)),
        ("value_float = 1.5", "float", np.array(1.5, np.float32)),
        ("value_floats = [1.5, 2.0]", "float[2]", np.array([1.5, 2], np.float32)),
        ("value_int = -3", "int64", np.array(-3)),
        ("value_ints = [3, -4]", "int64[2]", np.array([3, -4])),
        ('value_string = "a"', "string", np.array("a", object)),
        ('value_strings = ["a", "b"]', "string[2]", np.array(["a", "b"], object)),
    ],
)
def test_every_form_of_constant(attribute, declared, expected):
    assert_identical(run(parse(f"() => ({declared} y) {{ y = Constant<{attribute}>() }}")), expected)


def sparse(indices, dims=(2, 3)):
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)


def adding_sparse(tensor, as_node=False):
    model = parse("(float[3] x) => (float[2,3] y) { y = Add(x, w) }")
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=tensor))
    else:
        model.graph.sparse_initializer.append(tensor)
    return model


@pytest.mark.parametrize("as_node", [False, True])
@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors_become_dense(indices, as_node):
    assert_same(run(adding_sparse(sparse(indices), as_node), x=X), X + np.array([[0, 5, 0], [0, 0, 7]], np.float32))


@pytest.mark.parametrize(
    ("tensor", "pattern"),
    [
        (sparse([1, 6]), "from 0 to 5, got 6"),
        (sparse([[0, 1], [-1, 2]]), "from 0 to 1, got -1"),
        (sparse([1]), r"must be int64 \[2\] or \[2,2\], got int64 \[1\]"),
        (sparse([1, 2], dims=[1 << 20, 1 << 20]), "once dense"),
    ],
    ids=["beyond", "negative", "too few", "huge"],
)
def test_bad_sparse_tensors(tensor, pattern):
    assert_refused(adding_sparse(tensor), errors.InvalidGraph, pattern)


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"dims": [3], "raw_data": bytes(8)}, r"initializer 'w': float32 \[3\] needs 12 bytes, got 8"),
        ({"dims": [3], "raw_data": bytes(8000)}, "needs 12 bytes, got 8000"),
        ({"dims": [1 << 40]}, "needs 4398046511104 bytes, got 0"),
        ({"dims": [3], "data_type": TensorProto.INT64, "int64_data": [1]}, "needs 3 values, got 1"),
        ({"dims": [1 << 40], "data_type": TensorProto.STRING}, "strings, got 0"),
        ({"dims": [-1]}, "negative size"),
        ({"dims": [1 << 40, 1 << 40]}, "too many elements"),
        ({"data_type": 0}, "expected an element type"),
    ],
)
def test_elements_must_fit_the_shape(fields, pattern):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)
    assert_refused(returning(tensor), errors.InvalidGraph, pattern)


def test_unknown_element_type_is_named():
    assert_refused(returning(TensorProto(name="w", data_type=99)), errors.NotImplemented, "'w'.*element type 99")
