"""Turns a checkpoint of a plain Llama with tied embeddings into a float32 ONNX decoder with a KV cache."""

from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the checkpoint's bfloat16)
import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

CONTRIB = "com.microsoft"


class Decoder:
    """A node and its output are named after the checkpoint's layer, where there is one."""

    def __init__(self, config: dict[str, Any], weights: dict[str, NDArray[Any]]) -> None:
        self.config, self.weights = config, weights
        self.graph = helper.make_graph([], "llama", [], [])
        self.head_size = config["hidden_size"] // config["num_attention_heads"]

    def op(self, kind: str, *inputs: str, name: str = "", outputs: tuple[str, ...] = (), **attributes: Any) -> str:
        name = name or f"{kind}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, inputs, [name, *outputs], name, **attributes))
        return name

    def constant(self, name: str, array: NDArray[Any]) -> str:
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, layer: str) -> str:
        return self.constant(f"{layer}.weight", self.weights[f"{layer}.weight"].astype(np.float32).T)

    def linear(self, x: str, layer: str) -> str:
        return self.op("MatMul", x, self.weight(layer), name=layer)

    def norm(self, x: str, layer: str) -> str:
        return self.op("SimplifiedLayerNormalization", x, self.weight(layer), epsilon=self.config["rms_norm_eps"])

    def attention(self, x: str, index: int, shared: list[str]) -> str:
        layer = f"model.layers.{index}.self_attn"
        heads = {"num_heads": self.config["num_attention_heads"], "kv_num_heads": self.config["num_key_value_heads"]}
        past, present = ((f"{when}.{index}.key", f"{when}.{index}.value") for when in ("past", "present"))
        for ports, names, length in ((self.graph.input, past, "past"), (self.graph.output, present, "total")):
            shape = [1, heads["kv_num_heads"], length, self.head_size]
            ports.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names)
        inputs = [*(self.linear(x, f"{layer}.{part}_proj") for part in "qkv"), *past, *shared]
        mixed = self.op("GroupQueryAttention", *inputs, outputs=present, domain=CONTRIB, do_rotary=1, **heads)
        return self.linear(mixed, f"{layer}.o_proj")

    def feed_forward(self, x: str, layer: str) -> str:
        gate = self.linear(x, f"{layer}.gate_proj")
        hidden = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), self.linear(x, f"{layer}.up_proj"))
        return self.linear(hidden, f"{layer}.down_proj")

    def lengths_and_rotations(self) -> list[str]:
        """The inputs that every attention layer takes."""
        total = self.op("Cast", self.op("Size", "attention_mask"), to=TensorProto.INT32)
        last = self.op("Sub", total, self.constant("one", np.array([1], np.int32)))
        rates = float(self.config["rope_theta"]) ** -np.linspace(0, 1, self.head_size // 2, endpoint=False)
        angles = np.outer(np.arange(self.config["max_position_embeddings"]), rates)
        return [last, total, *(self.constant(f.__name__, f(angles).astype(np.float32)) for f in (np.cos, np.sin))]

    def build(self) -> onnx.ModelProto:
        for name, length in (("input_ids", "tokens"), ("attention_mask", "total")):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, [1, length]))
        self.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, "tokens", None]))
        shared = self.lengths_and_rotations()
        table = self.constant("embeddings", self.weights["model.embed_tokens.weight"].astype(np.float32))
        x = self.op("Gather", table, "input_ids")
        for index in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{index}"
            x = self.op("Add", x, self.attention(self.norm(x, f"{layer}.input_layernorm"), index, shared))
            x = self.op("Add", x, self.feed_forward(self.norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp"))
        self.op("MatMul", self.norm(x, "model.norm"), self.op("Transpose", table), name="logits")
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(CONTRIB, 1)]
        return helper.make_model(self.graph, ir_version=10, opset_imports=opsets)


def convert(config: dict[str, Any], checkpoint: str, path: Path) -> None:
    unfinished = path.with_suffix(".part")
    unfinished.write_bytes(Decoder(config, load_file(checkpoint)).build().SerializeToString())
    unfinished.replace(path)
