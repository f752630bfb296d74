"""Writes Llama-shaped decoders with random 4-bit weights, from the operators of ONNX Runtime GenAI's models."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

from bench.models import Feed

BLOCK = 32
POSITIONS = 4096


@dataclass
class Llama:
    layers: int
    width: int
    inner_width: int
    heads: int
    kv_heads: int
    vocabulary: int

    @property
    def head_size(self) -> int:
        return self.width // self.heads


LLAMAS = {"llama_1b": Llama(22, 2048, 5632, 32, 4, 32000), "llama_8b": Llama(32, 4096, 14336, 32, 8, 128256)}


class Weights:
    """Each goes to the data file as it is made."""

    def __init__(self, file: BinaryIO, location: str) -> None:
        self.file, self.location = file, location
        self.tensors: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(3)

    def add(self, array: NDArray[Any]) -> str:
        data_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = onnx.TensorProto(name=f"weight{len(self.tensors)}", data_type=data_type, dims=array.shape)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {"location": self.location, "offset": self.file.tell(), "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        self.file.write(array.data)
        self.tensors.append(tensor)
        return tensor.name

    def product(self, x: str, depth: int, columns: int) -> str:
        """The weights are even about the zero point, and scaled to keep the size of the activations."""
        pairs = np.array([high << 4 | low for high in range(1, 16) for low in range(1, 16)], np.uint8)
        blocks = self.add(pairs[self.rng.integers(0, pairs.size, (columns, depth // BLOCK, BLOCK // 2), np.uint8)])
        scales = self.add(((0.5 + self.rng.random(columns * depth // BLOCK)) / np.sqrt(19 * depth)).astype(np.float32))
        attributes = f"K={depth}, N={columns}, bits=4, block_size={BLOCK}, accuracy_level=4"
        return f"com.microsoft.MatMulNBits<{attributes}>({x}, {blocks}, {scales})"


def _model_text(llama: Llama, weights: Weights) -> str:
    width, inner = llama.width, llama.inner_width
    angles = np.arange(POSITIONS)[:, None] / 1e4 ** (np.arange(0, llama.head_size, 2) / llama.head_size)
    rotations = f"{weights.add(np.cos(angles, dtype=np.float32))}, {weights.add(np.sin(angles, dtype=np.float32))}"
    gain = weights.add(np.ones(width, np.float32))
    embedding = weights.add(weights.rng.standard_normal((llama.vocabulary, width), np.float32))
    attention = (
        f"com.microsoft.GroupQueryAttention<num_heads={llama.heads}, kv_num_heads={llama.kv_heads}, do_rotary=1>"
    )
    norm = "com.microsoft.SkipSimplifiedLayerNormalization<epsilon=1e-5>"
    layers = "".join(
        f"""qkv{i} = {weights.product(f"x{i}", width, width + 2 * llama.kv_heads * llama.head_size)}
        heads{i}, present_key{i}, present_value{i} = {attention}(
            qkv{i}, , , past_key{i}, past_value{i}, last, total, {rotations})
        mixed{i} = {weights.product(f"heads{i}", width, width)}
        y{i}, , , middle{i} = {norm}(mixed{i}, stream{i}, {gain})
        gate{i} = {weights.product(f"y{i}", width, inner)}
        up{i} = {weights.product(f"y{i}", width, inner)}
        sigmoid{i} = Sigmoid(gate{i})  silu{i} = Mul(gate{i}, sigmoid{i})  gated{i} = Mul(silu{i}, up{i})
        down{i} = {weights.product(f"gated{i}", inner, width)}
        x{i + 1}, , , stream{i + 1} = {norm}(down{i}, middle{i}, {gain})
        """
        for i in range(llama.layers)
    )

    def caches(prefix: str, length: str) -> str:
        kind = f"float[batch, {llama.kv_heads}, {length}, {llama.head_size}]"
        return ", ".join(f"{kind} {prefix}_key{i}, {kind} {prefix}_value{i}" for i in range(llama.layers))

    return f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        llama (int64[batch, seq] input_ids, int32[batch] last, int32 total, {caches("past", "past")})
        => (float[batch, seq, {llama.vocabulary}] logits, {caches("present", "present")}) {{
            stream0 = Gather({embedding}, input_ids)
            x0 = SimplifiedLayerNormalization<epsilon=1e-5>(stream0, {gain})
            {layers}
            logits = {weights.product(f"x{llama.layers}", width, llama.vocabulary)}
        }}"""


def llama_path(name: str, folder: Path) -> Path:
    """Writes the model if the folder lacks it. The graph comes last, so that it stands only beside whole weights."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with open(f"{path}.data", "wb") as file:
            weights = Weights(file, f"{path.name}.data")
            model = onnx.parser.parse_model(_model_text(LLAMAS[name], weights))
        model.graph.initializer.extend(weights.tensors)
        unfinished = path.with_suffix(".part")
        unfinished.write_bytes(model.SerializeToString())
        unfinished.replace(path)
    return path


def make_llama_feed(session: Any, seq: int, past: int) -> Feed:
    rng = np.random.default_rng(7)
    caches = {
        port.name: rng.standard_normal((1, port.shape[1], past, port.shape[3]), np.float32)
        for port in session.get_inputs()
        if port.name.startswith("past")
    }
    return caches | {
        "input_ids": rng.integers(0, 30000, (1, seq), np.int64),
        "last": np.array([past + seq - 1], np.int32),
        "total": np.array(past + seq, np.int32),
    }
