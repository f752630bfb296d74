"""Writes models as expressions, and checks what the optimiser makes of them.

`x = tensor("n", 8)` is an input, `op.Relu(x) * 2` a graph, and `optimised(...)` its operators after optimisation.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import onnx

from support import Level, assert_same, run_in_ort, session

BASIC = Level.ORT_ENABLE_BASIC
EXTENDED = Level.ORT_ENABLE_EXTENDED


class Expression:
    __array_ufunc__ = None  # so that `array + expression` comes here

    def __add__(self, other):
        return op.Add(self, other)

    def __radd__(self, other):
        return op.Add(other, self)

    def __sub__(self, other):
        return op.Sub(self, other)

    def __rsub__(self, other):
        return op.Sub(other, self)

    def __mul__(self, other):
        return op.Mul(self, other)

    def __rmul__(self, other):
        return op.Mul(other, self)

    def __truediv__(self, other):
        return op.Div(self, other)

    def __rtruediv__(self, other):
        return op.Div(other, self)

    def __pow__(self, other):
        return op.Pow(self, other)

    def __matmul__(self, other):
        return op.MatMul(self, other)


class Input(Expression):
    def __init__(self, dims, dtype):
        self.dims, self.dtype = dims, np.dtype(dtype)


class Call(Expression):
    def __init__(self, op_type, inputs, attributes):
        self.op_type, self.inputs, self.attributes = op_type, inputs, attributes


class Operators:
    """An operand that is a Python number is a float32 scalar, a list is int64, and None is omitted."""

    def __getattr__(self, op_type):
        return lambda *inputs, **attributes: Call(op_type, inputs, attributes)


op = Operators()


def tensor(*dims, dtype=np.float32):
    return Input(dims, dtype)


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def size_of(x, axis):
    """One size of `x` as a vector, as exporters write it."""
    return op.Unsqueeze(op.Gather(op.Shape(x), np.int64(axis)), [0])


def shape_from(*sizes):
    return op.Concat(*([size] if isinstance(size, int) else size for size in sizes), axis=0)


def to_model(*outputs, opset=17):
    graph = onnx.helper.make_graph([], "model", [], [])
    names = {}
    counter = itertools.count()

    def name_of(value):
        if value is None:
            return ""
        if id(value) in names:
            return names[id(value)]
        name = names[id(value)] = f"v{next(counter)}"
        if isinstance(value, Call):
            inputs = [name_of(each) for each in value.inputs]
            graph.node.append(onnx.helper.make_node(value.op_type, inputs, [name], **{"name": name} | value.attributes))
        elif isinstance(value, Input):
            element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, element, value.dims))
        else:
            dtype = {int: np.float32, float: np.float32, list: np.int64}.get(type(value))
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    graph.output.extend([onnx.ValueInfoProto(name=name_of(output)) for output in outputs])
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", opset)])
    return onnx.shape_inference.infer_shapes(model)


def random_feed(model, seed, sizes=None):
    """Named dimensions get the sizes given, or random ones."""
    rng = np.random.default_rng(seed)
    sizes = dict(sizes or {})
    feed = {}
    for port in model.graph.input:
        declared = port.type.tensor_type
        shape = [
            sizes.setdefault(dim.dim_param, int(rng.integers(3, 10))) if dim.dim_param else dim.dim_value
            for dim in declared.shape.dim
        ]
        values = rng.normal(scale=2, size=shape)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        feed[port.name] = np.asarray(values > -1 if dtype == np.bool_ else values).astype(dtype)
    return feed


def optimise(model, level=EXTENDED, disabled=""):
    """A session, and the model that it saved."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "optimised.onnx")
        loaded = session(model, level, config={"tenspeed.disable_passes": disabled}, save_to=str(path))
        return loaded, onnx.load(path)


def operators_of(graph):
    """Those of a saved graph and its subgraphs. Unlike a report, it does not depend on which kernels exist."""
    found = []
    for node in graph.node:
        if node.name:  # the writer adds nameless Identity nodes for outputs
            found.append(node.op_type.partition("_")[0])
        for attribute in node.attribute:
            found += operators_of(attribute.g)
    return found


def operators_left(model, level=EXTENDED, disabled=""):
    """For a model whose answer `optimised` cannot compare."""
    return operators_of(optimise(model, level, disabled)[1].graph)


def optimised(*outputs, level=EXTENDED, opset=17, sizes=None, feeds=None, disabled=""):
    """The operators that are left of expressions or a model, after asserting that the answer stays the same.

    The optimised session, the unoptimised one, and the saved model in ONNX Runtime must all agree with ONNX Runtime.
    """
    model = outputs[0] if isinstance(outputs[0], onnx.ModelProto) else to_model(*outputs, opset=opset)
    feeds = feeds or [random_feed(model, seed, sizes) for seed in range(2)]

    def peer(source, feed):
        results = run_in_ort(source, feed)
        return results if len(model.graph.output) > 1 else [results]

    expected = [peer(model, feed) for feed in feeds]
    for port, value in zip(model.graph.output, expected[0], strict=True):
        if not port.type.tensor_type.HasField("shape"):  # the checker wants a rank
            port.type.tensor_type.shape.dim.extend([onnx.TensorShapeProto.Dimension()] * value.ndim)
    fast, saved = optimise(model, level, disabled)
    onnx.checker.check_model(saved)
    plain = session(model, Level.ORT_DISABLE_ALL)
    for feed, answer in zip(feeds, expected, strict=True):
        assert_same(plain.run(None, feed), answer, where="unoptimised")
        assert_same(fast.run(None, feed), answer, where="optimised")
        assert_same(peer(saved, feed), answer, where="saved")
    return operators_of(saved.graph)


def cases(**named):
    """Arguments for `pytest.mark.parametrize("case", **cases(...))`, with the names as ids."""
    return {"argvalues": list(named.values()), "ids": list(named)}
