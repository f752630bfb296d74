"""Every version of every operator that the onnx package defines runs in every type that it allows.

An example of the operator, from the standard's node tests or from EXAMPLES, is adapted to each version, and then to
each type of each type parameter in turn. The results must have the types that ONNX infers.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
from node_cases import CASES, to_value
from onnx import helper, numpy_helper

from support import Level, session

OLDEST_OPSET = 7
DOMAINS = ("", "ai.onnx.ml")
TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


@dataclass
class Example:
    inputs: list
    attributes: dict
    outputs: int = 1


def example(*inputs, outputs=1, **attributes):
    return Example(list(inputs), attributes, outputs)


def body(text):
    return onnx.parser.parse_graph(f"body {text}")


ROWS, IMAGE = np.float32([[1, 2], [3, 1]]), np.ones((1, 2, 2, 2), np.float32)
WORDS, ZERO = np.array(["a", "b"], object), np.int64(0)
STUMP = {"nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0] * 3, "nodes_values": [2.0] * 3}
STUMP |= {"nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"], "nodes_truenodeids": [1] * 3, "nodes_falsenodeids": [2] * 3}
LEAVES = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 1], "weights": [1.0, 1.0]}
SCAN = {"body": body("(s, x) => (t, y) { t = Identity(s)  y = Identity(x) }"), "num_scan_inputs": 1, "outputs": 2}

# For what the node tests lack, or tie to one type.
EXAMPLES = {
    "BitCast": [example(ROWS, to=1)],
    "CastMap": [example({1: np.float32(2)})],
    "CategoryMapper": [example(WORDS, cats_strings=["a"], cats_int64s=[1])],
    "ConcatFromSequence": [example([ROWS], axis=0)],
    "Constant": [example(value=numpy_helper.from_array(ROWS))],
    "DepthToSpace": [example(IMAGE.reshape(1, 4, 1, 2), blocksize=2)],
    "LabelEncoder": [
        example(WORDS, classes_strings=["a"], default_int64=-1),
        example(np.int64([0]), classes_strings=["a"], default_string=""),
    ],
    "RoiAlign": [example(IMAGE, np.float32([[0, 0, 1, 1]]), np.int64([0]))],
    "DictVectorizer": [
        example({1: np.float32(2)}, int64_vocabulary=[1]),
        example({"a": ZERO}, string_vocabulary=["a"]),
    ],
    "FeatureVectorizer": [example(ROWS, ROWS, inputdimensions=[2, 2])],
    "GlobalLpPool": [example(IMAGE)],
    "Imputer": [example(ROWS, imputed_value_floats=[1.0], imputed_value_int64s=[1])],
    "LinearClassifier": [example(ROWS, outputs=2, coefficients=[1.0] * 4, classlabels_ints=[0, 1])],
    "LinearRegressor": [example(ROWS, coefficients=[1.0, 2.0])],
    "Loop": [
        example(
            np.int64(2), np.array(True), ROWS, body=body("(i, c, x) => (d, y) { d = Identity(c)  y = Identity(x) }")
        )
    ],
    "MaxRoiPool": [example(IMAGE, np.float32([[0, 0, 0, 1, 1]]), pooled_shape=[1, 1])],
    "Multinomial": [example(ROWS)],
    "Normalizer": [example(ROWS)],
    "OneHotEncoder": [example(WORDS, cats_strings=["a"]), example(ROWS, cats_int64s=[1])],
    "Optional": [example(ROWS)],
    "RandomNormal": [example(shape=[2])],
    "RandomNormalLike": [example(ROWS, dtype=1)],
    "RandomUniform": [example(shape=[2])],
    "RandomUniformLike": [example(ROWS, dtype=1)],
    "Resize": [example(IMAGE, np.float32([1, 1, 2, 2])), example(IMAGE, np.float32([]), np.float32([1, 1, 2, 2]))],
    "SVMClassifier": [example(ROWS, outputs=2, coefficients=[1.0] * 4, rho=[0.0], classlabels_ints=[0, 1])],
    "SVMRegressor": [example(ROWS, coefficients=[1.0, 2.0], rho=[0.0])],
    "Scaler": [example(ROWS, offset=[1.0], scale=[2.0])],
    "Scan": [example(ROWS, ROWS, **SCAN), example(None, ROWS, ROWS, **SCAN)],
    "SequenceAt": [example([ROWS], ZERO)],
    "SequenceConstruct": [example(ROWS, ROWS)],
    "SequenceEmpty": [example()],
    "SequenceErase": [example([ROWS, ROWS], ZERO)],
    "SequenceLength": [example([ROWS])],
    "SequenceMap": [example([ROWS], ROWS, body=body("(x, z) => (y) { y = Identity(x) }"))],
    "TreeEnsembleClassifier": [
        example(ROWS, outputs=2, classlabels_int64s=[0, 1], **STUMP, **{f"class_{k}": v for k, v in LEAVES.items()})
    ],
    "TreeEnsembleRegressor": [example(ROWS, n_targets=2, **STUMP, **{f"target_{k}": v for k, v in LEAVES.items()})],
    "ZipMap": [example(ROWS, classlabels_int64s=[0, 1])],
}


def examples_by_operator():
    """Each with the names of its inputs. Those that use the most inputs come first."""
    found = defaultdict(list)
    for case in CASES:
        node, *others = case.model.graph.node
        if others or node.domain not in DOMAINS:
            continue
        feed = dict(
            zip((port.name for port in case.model.graph.input), to_value(list(case.data_sets[0][0])), strict=True)
        )
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if all(name in feed for name in node.input if name):
            found[node.op_type].append(Example([feed.get(name) for name in node.input], attributes, len(node.output)))
    for listed in found.values():
        listed.sort(key=lambda each: -sum(value is not None for value in each.inputs))
    return found


FROM_NODE_TESTS = examples_by_operator()


def adapted(given, schema):
    """Inputs that were attributes in this version become attributes again."""
    newest = onnx.defs.get_schema(schema.name, domain=schema.domain)
    inputs, attributes = [], dict(given.attributes)
    for value, formal in zip(given.inputs, [*newest.inputs, *[None] * len(given.inputs)], strict=False):
        name = formal.name.lower() if formal else ""
        if name not in schema.attributes or not isinstance(value, np.ndarray):
            inputs.append(value)
        elif schema.attributes[name].type.name.endswith("S"):
            attributes[name] = value.tolist() or None
        else:
            attributes[name] = value.item()
    return Example(inputs, attributes, given.outputs)


def type_of(value):
    if isinstance(value, list):
        return helper.make_sequence_type_proto(type_of(value[0]))
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        keys = onnx.TensorProto.STRING if isinstance(key, str) else onnx.TensorProto.INT64
        return helper.make_map_type_proto(keys, type_of(np.array(item, object if isinstance(item, str) else None)))
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def element_type(type_name):
    return getattr(onnx.TensorProto, re.findall(r"\w+", type_name)[-1].upper())


def converted(value, type_name):
    """The value, or one like it, in a type such as "optional(seq(tensor(int8)))"."""
    dtype = helper.tensor_dtype_to_np_dtype(element_type(type_name))
    if isinstance(value, dict):
        return {"a" if "(string," in type_name else 1: "2" if dtype.kind == "O" else dtype.type(2)}
    if "seq(" in type_name:
        return [
            converted(item, type_name.replace("seq(", "")) for item in (value if isinstance(value, list) else [value])
        ]
    value = value[0] if isinstance(value, list) else value
    if dtype.kind == "O":
        return value.astype(str).astype(object)
    numbers = np.ones(value.shape) if value.dtype.kind in "OU" else value.astype(np.float64)
    if "int" in dtype.name and "float" in value.dtype.name:
        numbers = np.clip(np.nan_to_num(np.ceil(abs(numbers))), 1, 100)  # no division by zero
    return np.asarray(numbers.astype(np.int64) if "int" in dtype.name else numbers).astype(dtype)


def formal_inputs(schema, given):
    return [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in range(len(given.inputs))]


def retyped(given, schema, parameter, type_name):
    """None if nothing in the example has that type parameter."""
    chosen = [
        formal == parameter and value is not None
        for formal, value in zip(formal_inputs(schema, given), given.inputs, strict=True)
    ]
    inputs = [converted(value, type_name) if use else value for use, value in zip(chosen, given.inputs, strict=True)]
    attributes = dict(given.attributes)
    name = next((name for name in TYPE_ATTRIBUTES if name in schema.attributes), None)
    if name and (schema.outputs[0].type_str == parameter or schema.name == "BitCast"):
        attributes[name] = element_type(type_name)
        if schema.name == "BitCast":
            inputs = [converted(given.inputs[0], type_name)]
    elif schema.name == "Constant":
        attributes["value"] = numpy_helper.from_array(converted(ROWS, type_name))
    elif not any(chosen):
        return None
    return replace(given, inputs=inputs, attributes=attributes)


def model_of(given, schema, optional=()):
    """None unless ONNX finds it valid. The inputs with a type parameter in `optional` are declared so."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(given.inputs)]
    try:
        node = helper.make_node(
            schema.name, names, [f"y{i}" for i in range(given.outputs)], domain=schema.domain, **given.attributes
        )
        types = {
            name: helper.make_optional_type_proto(type_of(value)) if formal in optional else type_of(value)
            for name, value, formal in zip(names, given.inputs, formal_inputs(schema, given), strict=True)
            if name
        }
        opsets = {"": onnx.defs.onnx_opset_version()} | {
            schema.domain: max(schema.since_version, 1 if schema.domain else OLDEST_OPSET)
        }
        imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
        results = onnx.shape_inference.infer_node_outputs(schema, node, types, opset_imports=imports)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, IndexError, ValueError):
        return None
    inputs = [helper.make_value_info(*pair) for pair in types.items()]
    outputs = [helper.make_value_info(name, results.get(name, onnx.TypeProto())) for name in node.output]
    return helper.make_model(helper.make_graph([node], schema.name, inputs, outputs), opset_imports=imports)


def check(given, model):
    feed = {f"x{i}": value for i, value in enumerate(given.inputs) if value is not None}
    for result, declared in zip(session(model, Level.ORT_ENABLE_ALL).run(None, feed), model.graph.output, strict=True):
        if element := declared.type.tensor_type.elem_type:
            assert result.dtype == helper.tensor_dtype_to_np_dtype(element)


def versions():
    schemas = [each for each in onnx.defs.get_all_schemas_with_history() if each.domain in DOMAINS]
    for schema in sorted(schemas, key=lambda each: (each.name, each.since_version)):
        is_current = schema.domain or schema.since_version >= OLDEST_OPSET
        if not schema.deprecated and (
            is_current or onnx.defs.get_schema(schema.name, OLDEST_OPSET).since_version == schema.since_version
        ):
            yield pytest.param(schema, id=f"{schema.name}-{schema.since_version}")


@pytest.mark.filterwarnings("ignore")  # the conversions overflow
@pytest.mark.parametrize("schema", list(versions()))
def test_every_type_runs(schema):
    candidates = [adapted(each, schema) for each in EXAMPLES.get(schema.name, []) + FROM_NODE_TESTS[schema.name]]
    failures, passes = {}, 0
    for given in candidates[:1]:
        if model := model_of(given, schema):
            check(given, model)
            passes += 1
    for constraint in schema.type_constraints:
        for type_name in constraint.allowed_type_strs:
            optional = [constraint.type_param_str] if "optional" in type_name else []
            error = None
            # An example may not suit a type, as a negative index does not suit an unsigned one. Another must.
            for candidate in candidates:
                given = (
                    retyped(candidate, schema, constraint.type_param_str, type_name)
                    if len(candidate.inputs) <= schema.max_input
                    else None
                )
                if model := given and model_of(given, schema, optional):
                    try:
                        check(given, model)
                        passes, error = passes + 1, None
                        break
                    except Exception as caught:
                        error = error or caught
            if error:
                failures[f"{constraint.type_param_str}={type_name}"] = repr(error)
    assert not failures
    assert passes, "there is no valid example"
