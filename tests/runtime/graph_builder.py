"""Builds a random model node by node, knowing each value's shape in each of several feeds."""

import dataclasses
import math
import random

import numpy as np
from onnx import helper, numpy_helper

FEEDS = 4
MOST_ELEMENTS = 30_000


def fixed(size):
    """A dim is a tuple of its sizes in the feeds. One that the data decide is negative."""
    return (size,) * FEEDS


ONE = fixed(1)


def is_fixed(dim):
    return dim == fixed(dim[0]) and dim[0] >= 0


@dataclasses.dataclass(frozen=True)
class Value:
    name: str
    dims: tuple
    dtype: str
    exact: bool  # no rounding went into it, so it may decide a branch or a shape

    @property
    def rank(self):
        return len(self.dims)

    @property
    def is_float(self):
        return self.dtype.startswith("float")


class UnfitError(Exception):
    """The values at hand do not suit the operator that was drawn."""


def need(condition):
    if not condition:
        raise UnfitError


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(value, shape=None):
    return helper.make_tensor_value_info(value.name, onnx_type(value.dtype), shape)


class GraphBuilder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.values, self.inputs, self.initializers = [], [], [], []
        self.feeds = [{} for _ in range(FEEDS)]
        self.count = 0
        self.depth = 0

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, dims, dtype, exact=False):
        self.count += 1
        need(len(dims) <= 6)
        need(all(math.prod(abs(dim[feed]) or 1 for dim in dims) <= MOST_ELEMENTS for feed in range(FEEDS)))
        return Value(f"v{self.count}", tuple(dims), dtype, exact or not dtype.startswith("float"))

    def unknown_dim(self, most):
        """Equal to no other dim. It has an extra entry to tell it apart."""
        self.count += 1
        return (*fixed(-max(most, 1)), self.count)

    def combine(self, function, *dims):
        """The dim that is `function` of these in every feed."""
        sizes = tuple(function(*(abs(dim[feed]) for dim in dims)) for feed in range(FEEDS))
        return sizes if all(dim[0] >= 0 for dim in dims) else self.unknown_dim(max(sizes))

    def elements(self, shape, dtype, scale=1):
        spread = scale if dtype.startswith("float") else 3
        return np.asarray(self.numbers.standard_normal(shape) * spread).astype(dtype)

    def input(self, dims, dtype="float32", arrays=None):
        value = self.fresh(dims, dtype, exact=True)
        shape = [dim[0] if is_fixed(dim) and self.chance(0.8) else None for dim in dims]
        self.inputs.append(declare(value, shape if self.chance(0.9) else None))
        for index, feed in enumerate(self.feeds):
            feed[value.name] = arrays[index] if arrays else self.elements([dim[index] for dim in dims], dtype)
        return value

    def constant(self, array):
        array = np.asarray(array)
        value = self.fresh([fixed(size) for size in array.shape], array.dtype.name, exact=True)
        self.initializers.append(numpy_helper.from_array(array, value.name))
        return value

    def ints(self, values):
        return self.constant(np.array(values, np.int64))

    def weights(self, shape, dtype, scale=1):
        """Mostly a constant, but now and then an input, which cannot be packed at load."""
        array = self.elements(shape, dtype, scale)
        if self.chance(0.15):
            return self.input([fixed(size) for size in shape], dtype, [array] * FEEDS)
        return self.constant(array)

    def emit(self, op, inputs, outputs, **attributes):
        names = [value.name if value else "" for value in inputs]
        self.nodes.append(helper.make_node(op, names, [value.name for value in outputs], **attributes))

    def op(self, op, inputs, dims=None, dtype=None, moves=False, offered=True, **attributes):
        """One output, like input 0 unless told otherwise. With `moves` it only rearranges elements."""
        exact = moves and all(value.exact for value in inputs)
        output = self.fresh(inputs[0].dims if dims is None else dims, dtype or inputs[0].dtype, exact)
        self.emit(op, inputs, [output], **attributes)
        if offered:
            self.values.append(output)
        return output

    def pick(self, suits=lambda value: True):
        """Prefers the newest values, so that chains form, but any may be shared."""
        candidates = [value for value in self.values if suits(value)]
        need(candidates)
        return self.random.choice(candidates[-2:] if self.chance(0.7) else candidates)

    def axis(self, value, suits=lambda dim: True):
        axes = [axis for axis, dim in enumerate(value.dims) if suits(dim)]
        need(axes)
        return self.random.choice(axes)

    def model(self):
        used = {name for node in self.nodes for name in node.input}
        outputs = [value for value in self.values if self.chance(0.8 if value.name not in used else 0.08)]
        outputs = outputs or self.values[-1:]
        graph = helper.make_graph(self.nodes, "random", self.inputs, list(map(declare, outputs)), self.initializers)
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
