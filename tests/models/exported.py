"""Files for models that are published as PyTorch weights. Each is made once, and kept in pytest's cache."""

import hashlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import onnx
from onnx import TensorProto, helper


class Variant(NamedTuple):
    family: str
    exporter: str  # "torchscript" at opset 17, "dynamo" at 18, or "dynamo23", which has an Attention operator
    attention: str  # "eager" or "sdpa"
    layers: int = 0  # keeps only the first few
    part: str = ""  # "encoder", "decoder", "decoder_with_past", or "decoder_merged" of those two
    dtype: str = "float32"

    def __str__(self):
        words = self.family, self.part, self.exporter, self.attention, self.layers, self.dtype
        return "-".join(str(word) for word in words if word not in (0, "", "float32"))


class Exports:
    def __init__(self, folder):
        self.folder = folder
        # PyTorch's threads stay out of the process that tests.
        self.exporter = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def path(self, variant, **changes):
        variant = variant._replace(**changes)
        path = self.folder / f"{variant}.onnx"
        if path.exists():
            return path
        unfinished = path.with_suffix(".part")
        if variant.part == "decoder_merged":
            halves = (onnx.load(self.path(variant, part=part)) for part in ("decoder", "decoder_with_past"))
            unfinished.write_bytes(merge_decoders(*halves).SerializeToString())
        else:
            self.exporter.submit(_export, variant, unfinished).result()
        return unfinished.replace(path)


def _export(variant, path):
    from export_transformers import export

    export(variant, path)


def as_branch(graph, name, outputs, weights):
    """Moves the initializers to `weights`, where equal ones are one, and renames the values apart."""
    names = {port.name: port.name for port in graph.input} | {"": ""}
    for tensor in graph.initializer:
        own, tensor.name = tensor.name, ""
        tensor.name = names[own] = hashlib.sha1(tensor.SerializeToString()).hexdigest()
        weights[tensor.name] = tensor
    nodes = list(graph.node)
    for output in sorted(set(outputs) - {port.name for port in graph.output}):
        # The keys and values of the encoder's tokens are computed only in the first step.
        empty = helper.make_tensor("", TensorProto.FLOAT, [0, 1, 1, 1], [])
        nodes.append(helper.make_node("Constant", [], [output], value=empty))

    def rename(nodes, declared):
        for port in declared:
            port.name = names.get(port.name, f"{name}/{port.name}")
        for node in nodes:
            for edges in (node.input, node.output):
                edges[:] = [names.get(edge, f"{name}/{edge}") for edge in edges]
            for inner in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
                rename(inner.node, [*inner.input, *inner.output, *inner.initializer, *inner.value_info])

    ports = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs]
    rename(nodes, ports)
    return helper.make_graph(nodes, name, [], ports)


def merge_decoders(first_step, later_steps):
    """One If that chooses by `use_cache_branch`, with the weights of both branches in the outer graph."""
    outputs, weights = [port.name for port in first_step.graph.output], {}
    choice = helper.make_node(
        "If",
        ["use_cache_branch"],
        outputs,
        then_branch=as_branch(later_steps.graph, "with_past", outputs, weights),
        else_branch=as_branch(first_step.graph, "no_past", outputs, weights),
    )
    # An exporter may drop an input that one of the two does not read.
    either = {port.name: port for model in (first_step, later_steps) for port in model.graph.input}
    inputs = [*either.values(), helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])]
    ports = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs]
    graph = helper.make_graph([choice], "merged", inputs, ports, list(weights.values()))
    return helper.make_model(graph, ir_version=first_step.ir_version, opset_imports=first_step.opset_import)
