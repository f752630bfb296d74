"""Makes the fuzzers' seeds from the node tests, the random graphs and the models that the other tests run.

usage: fuzz_seeds.py FOLDER, which gets the folders `models` and `readers`
"""

import collections
import contextlib
import io
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tenspeed
from tenspeed._errors import EngineFailure

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS), str(TESTS / "formats"), str(TESTS / "ops"), str(TESTS / "runtime")]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
from node_cases import CASES  # noqa: E402
from random_graphs import random_graph  # noqa: E402
from test_ort_files import converted, sparse  # noqa: E402

from support import Level, parse, session  # noqa: E402

MOST_BYTES = 16384
MOST_ALIKE = 3


def messages_in(graph):
    """The nodes and tensors, at any depth."""
    yield from getattr(graph, "initializer", [])
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from messages_in(attribute.g) if attribute.HasField("g") else []


def with_feed(original, feed, constant_weights):
    """The mutator's form of a model: its feeds are defaults, and its numbers are in raw_data."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    model.ir_version = max(model.ir_version, 4)
    graph = model.graph
    graph.ClearField("value_info")
    for position, port in reversed(list(enumerate(graph.input))):
        value = feed.get(port.name)
        if isinstance(value, onnx.TensorProto):
            value = numpy_helper.to_array(value)
        if isinstance(value, np.ndarray | np.generic):
            graph.initializer.insert(0, numpy_helper.from_array(np.asarray(value), port.name))
            if constant_weights and position > 0:
                del graph.input[position]
    for tensor in messages_in(graph):
        if isinstance(tensor, onnx.TensorProto) and not tensor.HasField("raw_data"):
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    return model


class Seeds:
    """Keeps a few small models of each kind."""

    def __init__(self):
        self.models = []
        self.kinds = collections.Counter()

    def add(self, model, feed):
        if model.ByteSize() + sum(getattr(value, "nbytes", 0) for value in feed.values()) > MOST_BYTES:
            return
        nodes = [node for node in messages_in(model.graph) if isinstance(node, onnx.NodeProto)]
        kind = frozenset((node.op_type, len(node.input), *((a.name, a.s) for a in node.attribute)) for node in nodes)
        self.kinds[kind] += 1
        if self.kinds[kind] <= MOST_ALIKE:
            # Tuned kernels want constant weights.
            self.models.append(with_feed(model, feed, constant_weights=self.kinds[kind] % 2).SerializeToString())

    def add_node_tests(self):
        for case in sorted(CASES, key=lambda case: case.name):
            if "_expanded" not in case.name:
                names = [port.name for port in case.model.graph.input]
                self.add(case.model, dict(zip(names, case.data_sets[0][0], strict=True)))

    def add_random_graphs(self, count):
        for seed in range(count):
            graph = random_graph(seed)
            self.add(graph.model, graph.feeds[0])

    def add_convolutions(self):
        """One for each tuned algorithm, since the tests of those are in C++ or too large."""
        same = "strides = [1, 1], dilations = [1, 1], pads = [1, 1, 1, 1]"
        for nodes, shapes in [
            (f"y = Conv<{same}>(x, w)", {"x": (1, 16, 7, 8), "w": (16, 16, 3, 3)}),
            (f"t = Conv<{same}>(x, w, b)  y = Add(t, x)", {"x": (1, 9, 5, 6), "w": (9, 9, 3, 3), "b": (9,)}),
            (f"t = Conv<{same}>(x, w)  y = Relu(t)", {"x": (2, 4, 7, 9), "w": (5, 4, 3, 3)}),
            (f"y = Conv<group = 4, {same}>(x, w)", {"x": (1, 8, 5, 6), "w": (8, 2, 3, 3)}),
            (f"y = Conv<group = 9, {same}>(x, w)", {"x": (1, 9, 7, 6), "w": (9, 1, 5, 5)}),
            (
                f"t = Conv(x, e, b)  u = Relu(t)  y = Conv<group = 9, {same}>(u, w, b)",
                {"x": (2, 4, 5, 6), "e": (9, 4, 1, 1), "w": (9, 1, 3, 3), "b": (9,)},
            ),
            (f"y = ConvTranspose<{same}>(x, w, b)", {"x": (1, 4, 5, 6), "w": (4, 9, 3, 3), "b": (9,)}),
        ]:
            values = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
            self.models.append(parse(f"(x) => (y) {{ {nodes} }}", **values).SerializeToString())

    def add_models_of_tests(self, *paths):
        class Recording(tenspeed.InferenceSession):
            def __init__(session, source, *arguments, **options):
                super().__init__(source, *arguments, **options)
                session.source = source

            def run(session, names, feed, *arguments, **options):
                outputs = super().run(names, feed, *arguments, **options)
                if isinstance(session.source, bytes) and session.source != last[0]:
                    last[0] = session.source
                    with contextlib.suppress(ValueError, TypeError, NotImplementedError):  # some are odd on purpose
                        self.add(onnx.load_from_string(session.source), feed)
                return outputs

        last = [None]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tenspeed, "InferenceSession", Recording)
            pytest.main(["-q", "-k", "not test_onnx_nodes and not random_graphs", *map(str, paths)])


def write_files(folder, contents):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"seed-{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def npy_files():
    numbers = np.arange(6).reshape(2, 3)
    for dtype in ["?", "i1", ">i2", "<u8", "f2", ">f4", "f8", ">c8", "U2", ">U2", "S3"]:
        for version, array in [((1, 0), numbers), ((2, 0), numbers.T), ((3, 0), numbers[0, 0, ...])]:
            file = io.BytesIO()
            np.lib.format.write_array(file, array.astype(dtype), version)
            yield file.getvalue()
    archive = io.BytesIO()
    np.savez(archive, x=numbers, y=numbers[0])
    yield archive.getvalue()


def json_files():
    for dtype in ["float32", "float16", "int4", "int8", "uint64", "bool", "complex64", "string"]:
        data = [["a", "é"]] if dtype == "string" else [[1, 0], [0, 1.0]]
        tensor = {"dtype": dtype, "shape": [1, -1], "data": data}
        by_kind = {"t": data, "T": tensor | {"shape": np.shape(data)}, "s": [data, tensor], "o": None}
        for kind, value in (by_kind | {"m": {"1": data[0][0], "-2": "NaN"}, "z": [{"a": data[0][0]}]}).items():
            yield json.dumps({f"{kind}:{dtype}": value}).encode()


def other_onnx_files():
    """What the mutator's form leaves out: typed fields, sparse tensors and external data."""

    def model_of(**initializers):
        graph = helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info("w")], **initializers)
        return helper.make_model(graph).SerializeToString()

    for data_type in set(onnx.TensorProto.DataType.values()) - {onnx.TensorProto.UNDEFINED}:
        values = [b"a"] * 3 if data_type == onnx.TensorProto.STRING else [1, 0, 1]
        yield model_of(initializer=[helper.make_tensor("w", data_type, [3], values)])
    for indices in [[1, 5], [[0, 1], [1, 2]]]:
        parts = numpy_helper.from_array(np.float32([1, 2]), "w"), numpy_helper.from_array(np.int64(indices))
        yield model_of(sparse_initializer=[helper.make_sparse_tensor(*parts, [2, 3])])
    tensor = numpy_helper.from_array(np.zeros(4, np.float32), "w")
    onnx.external_data_helper.set_external_data(tensor, "w.bin", offset=3, length=16)
    tensor.ClearField("raw_data")
    yield model_of(initializer=[tensor])


def ort_files(models):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "seed.ort")
        for model in models:
            try:
                session(model, Level.ORT_DISABLE_ALL, save_to=path)
            except EngineFailure:
                continue
            yield path.read_bytes()
    # Only ONNX Runtime writes sparse tensors.
    with tempfile.TemporaryDirectory() as folder:
        yield converted(sparse()[0], Path(folder)).read_bytes()


if __name__ == "__main__":
    seeds = Seeds()
    seeds.add_node_tests()
    seeds.add_random_graphs(300)
    seeds.add_convolutions()
    seeds.add_models_of_tests(*(TESTS / name for name in ["formats", "ops", "passes", "runtime"]))
    write_files(Path(sys.argv[1], "models"), seeds.models)
    small_models = [model for model in seeds.models if len(model) <= 2048]
    others = [*npy_files(), *json_files(), *other_onnx_files(), *ort_files(small_models[::4])]
    write_files(Path(sys.argv[1], "readers"), [*small_models, *others])
