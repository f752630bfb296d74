"""Builds a random model node by node, knowing each value's shape in each of several feeds.

It fills the protobuf messages itself, as the onnx package's helpers would take most of the test's time.
"""

import functools
import math
import random
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

FEEDS = 3
NOISE = np.random.default_rng(0).standard_normal(1 << 20)


def fixed(size):
    """A dim is a tuple of its sizes in the feeds. One that the data decide is negative."""
    return (size,) * FEEDS


ONE = fixed(1)


def is_fixed(dim):
    return dim[0] >= 0 and dim.count(dim[0]) == FEEDS


class Value(NamedTuple):
    name: str
    dims: tuple
    dtype: str
    exact: bool  # no rounding went into it, so it may decide a branch or a shape
    rank: int
    is_float: bool


class UnfitError(Exception):
    """The values at hand do not suit the operator that was drawn."""


def need(condition):
    if not condition:
        raise UnfitError


@functools.cache
def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


@functools.cache
def dtype_name(dtype):
    return dtype.name


@functools.lru_cache(4096)
def type_proto(dtype, shape):
    return helper.make_tensor_type_proto(onnx_type(dtype), shape)


def declare(value, shape=None):
    return onnx.ValueInfoProto(name=value.name, type=type_proto(value.dtype, shape))


plain_attribute = functools.lru_cache(4096, typed=True)(helper.make_attribute)


def attribute(name, value):
    if isinstance(value, onnx.GraphProto):
        return helper.make_attribute(name, value)
    return plain_attribute(name, tuple(value) if isinstance(value, list) else value)


@functools.lru_cache(65536)
def most_elements(dims):
    return max(math.prod(abs(dim[feed]) or 1 for dim in dims) for feed in range(FEEDS))


class GraphBuilder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_large = self.chance(0.03)  # enough for a second thread
        self.most_elements = 100_000 if self.is_large else 3000
        self.opset = self.random.choice([18, 21, 23, 24])
        self.model = onnx.ModelProto(ir_version=10)
        self.model.opset_import.add(version=self.opset)
        self.model.opset_import.add(domain="com.microsoft", version=1)
        self.graph = self.model.graph  # where new nodes go
        self.graph.name = "random"
        self.values, self.outputs, self.used, self.shared_ints = [], [], set(), {}
        self.feeds = [{} for _ in range(FEEDS)]
        self.spoiler = self.random.choice([np.nan, np.inf, -np.inf]) if self.chance(0.3) else None
        self.near_misses = set()
        self.count = 0
        self.depth = 0

    def chance(self, probability):
        return self.random.random() < probability

    def misses(self, rewrite, probability=0.06):
        """Whether to spoil a detail of the pattern that this pass looks for."""
        if not self.chance(probability):
            return False
        self.near_misses.add(rewrite)
        return True

    def fresh(self, dims, dtype, exact=False):
        self.count += 1
        dims, is_float = tuple(dims), dtype.startswith("float")
        need(len(dims) <= 6 and most_elements(dims) <= self.most_elements)
        return Value(f"v{self.count}", dims, dtype, exact or not is_float, len(dims), is_float)

    def varying(self, least, most):
        return tuple(self.random.randint(least, most) for _ in range(FEEDS))

    def unknown_dim(self, most):
        """Equal to no other dim. It has an extra entry to tell it apart."""
        self.count += 1
        return (*fixed(-max(most, 1)), self.count)

    def combine(self, function, *dims):
        """The dim that is `function` of these in every feed."""
        sizes = tuple(function(*(abs(dim[feed]) for dim in dims)) for feed in range(FEEDS))
        return sizes if all(dim[0] >= 0 for dim in dims) else self.unknown_dim(max(sizes))

    def elements(self, shape, dtype, scale=1):
        size = math.prod(shape)
        first = int(self.random.random() * (NOISE.size - size))
        values = NOISE[first : first + size] * (scale if dtype.startswith("float") else 3)
        return (values > -1 if dtype == "bool" else values.astype(dtype)).reshape(shape)

    def input(self, dims, dtype="float32", arrays=None):
        need(all(dim[0] >= 0 for dim in dims))
        value = self.fresh(dims, dtype, exact=True)
        shape = tuple(dim[0] if is_fixed(dim) and self.chance(0.93) else None for dim in dims)
        self.model.graph.input.add(name=value.name, type=type_proto(dtype, shape if self.chance(0.97) else None))
        for index, feed in enumerate(self.feeds):
            feed[value.name] = arrays[index] if arrays else self.elements([dim[index] for dim in dims], dtype)
        last = self.feeds[-1][value.name]
        if self.spoiler is not None and not arrays and value.is_float and last.size and self.chance(0.6):
            last.flat[self.random.randrange(last.size)] = self.spoiler
        return value

    def constant(self, array):
        array = np.asarray(array)
        value = self.fresh([(size,) * FEEDS for size in array.shape], dtype_name(array.dtype), exact=True)
        self.model.graph.initializer.add(
            name=value.name, dims=array.shape, data_type=onnx_type(value.dtype), raw_data=array.tobytes()
        )
        return value

    def ints(self, values):
        """A number or a list. Equal ones are one initializer."""
        key = tuple(values) if isinstance(values, list) else values
        if key not in self.shared_ints:
            self.shared_ints[key] = self.constant(np.array(values, np.int64))
        return self.shared_ints[key]

    def weights(self, shape, dtype, scale=1):
        """Mostly a constant, but now and then an input, which cannot be packed at load."""
        need(math.prod(shape) <= self.most_elements)
        array = self.elements(shape, dtype, scale)
        if self.chance(0.1):
            return self.input([fixed(size) for size in shape], dtype, [array] * FEEDS)
        return self.constant(array)

    def emit(self, op, inputs, outputs, **attributes):
        domain, _, op = op.rpartition(".")
        names = [value.name if value else "" for value in inputs]
        self.used.update(names)
        results = [value.name if value else "" for value in outputs]
        node = self.graph.node.add(op_type=op, domain=domain, input=names, output=results)
        for pair in attributes.items():
            node.attribute.append(attribute(*pair))

    def op(self, op, inputs, dims=None, dtype=None, moves=False, offered=True, **attributes):
        """One output, like input 0 unless told otherwise. With `moves` it only rearranges elements."""
        exact = moves and all(value.exact for value in inputs)
        output = self.fresh(inputs[0].dims if dims is None else dims, dtype or inputs[0].dtype, exact)
        self.emit(op, inputs, [output], **attributes)
        if offered:
            self.values.append(output)
        return output

    def inner(self, op, inputs, dims=None, dtype=None, **attributes):
        """A value inside a pattern. Now and then it is an output too, or others may read it."""
        output = self.op(op, inputs, dims, dtype, offered=False, **attributes)
        if self.chance(0.04) and output.dtype != "bool":
            (self.outputs if self.depth == 0 and self.chance(0.5) else self.values).append(output)
        return output

    def pick(self, suits=lambda value: True):
        """Prefers the newest values, so that chains form, but any may be shared."""
        candidates = list(filter(suits, self.values))
        need(candidates)
        return self.random.choice(candidates[-2:] if self.chance(0.7) else candidates)

    def axis(self, value, suits=lambda dim: True):
        axes = [axis for axis, dim in enumerate(value.dims) if suits(dim)]
        need(axes)
        return self.random.choice(axes)

    def finish(self):
        self.outputs += [value for value in self.values if self.chance(0.9 if value.name not in self.used else 0.06)]
        self.graph.output.extend(map(declare, self.outputs or self.values[-1:]))


def replaced(dims, axis, *new):
    return (*dims[:axis], *new, *dims[axis + 1 :])


def broadcast(a, b):
    """None if they do not match."""
    rank = max(len(a), len(b))
    pairs = list(zip((ONE,) * (rank - len(a)) + a, (ONE,) * (rank - len(b)) + b, strict=True))
    return tuple(y if x == ONE else x for x, y in pairs) if all(x == y or ONE in (x, y) for x, y in pairs) else None


def size_of(g, x, axis):
    """The size of an axis as an int64 [1], in one of the ways that exporters write it."""
    axis %= x.rank
    if is_fixed(x.dims[axis]) and g.chance(0.6):
        return g.ints([x.dims[axis][0]])
    if g.chance(0.7):
        return g.op("Shape", [x], [ONE], "int64", offered=False, start=axis, end=axis + 1)
    shape = g.op("Shape", [x], [fixed(x.rank)], "int64", offered=g.chance(0.2))
    size = g.op("Gather", [shape, g.ints(axis)], [], offered=False)
    return g.op("Unsqueeze", [size, g.ints([0])], [ONE], offered=False)


def shape_from(g, parts):
    return g.op("Concat", parts, [fixed(len(parts))], offered=False, axis=0)


def reshaped(g, x, sizes, dims, **options):
    """`sizes` has one int64 [1] for each of `dims`. A -1 may stand in for one."""
    has_elements = all(min(dim) > 0 for dim in (*dims, *x.dims))
    sizes = list(sizes)
    if has_elements and g.chance(0.2):
        sizes[g.random.randrange(len(sizes))] = g.ints([-1])
    allowzero = int(not has_elements or g.chance(0.3))
    inputs = [x, shape_from(g, sizes)]
    return g.op("Reshape", inputs, dims, moves=True, allowzero=allowzero, **options)
