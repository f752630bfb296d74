"""Works out what a reduced build must keep to run the given models, and writes the files that tell the build."""

import argparse
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

SOURCES = Path(__file__).resolve().parents[1] / "src"
DataType = onnx.TensorProto.DataType

# Shapes, masks and the 16-bit floats need these types, and the rewrites that are always kept write these operators.
BASIC_DTYPES = {"FLOAT", "INT64", "BOOL"}
BASIC_OPERATORS = {"Add", "Identity", "Mul", "Reshape", "Transpose"}
# What the methods of passes/builder.h write.
BUILDER = "Cast Concat Div Equal Gather Range Shape Slice Squeeze Sub Unsqueeze Where"
# Stand in a model's list of operators for facts that its rewrites depend on.
SCALED_GEMM, HALF_FLOATS = "a scaled Gemm", "16-bit floats"


@dataclass(frozen=True)
class Feature:
    """Rewrites and tuned kernels that are kept only for certain operators. Those in no feature are always kept."""

    operators: str  # a pattern
    rewrites: str = ""
    lowerings: str = ""
    writes: str = ""  # the operators that the rewrites may add
    dtypes: str = ""


INTEGERS = Feature(
    ".*Quantize.*|.*Integer.*|Q[A-Z].*|MatMulNBits",
    rewrites="expand_quantized fold_dequantize fold_dequantized_scalar sink_dequantize tabulate hoist_quantize "
    "use_integer_product use_block_weights fuse_integer_product fuse_quantized_average fuse_integer_epilogue",
    lowerings="byte_pool dynamic_quantize integer_conv integer_matmul lookup matmul_nbits",
    writes=f"{BUILDER} ConvInteger DequantizeLinear DynamicQuantizeLinear MatMul MatMulInteger MatMulNBits "
    "QuantizeLinear",
    dtypes="INT8 UINT8 INT32",
)
CONTROL_FLOW = Feature("If|Loop|Scan|SequenceMap|FlexAttention", "inline_if prune_captures")
FEATURES = [
    INTEGERS,
    CONTROL_FLOW,
    Feature("CastLike", "resolve_cast_like", writes="Cast"),
    Feature(HALF_FLOATS, "widen_half", "half_matmul", writes="Cast"),
    Feature(
        "Fused.*|.+Gelu|.*Attention|(Skip|Embed).*|GroupNorm",
        "expand_contrib",
        writes=f"{BUILDER} And Attention Clip Conv Gelu Gemm Greater GroupNormalization HardSigmoid "
        "LayerNormalization Less MatMul Not ReduceSum Sigmoid SimplifiedLayerNormalization",
        dtypes="INT32",
    ),
    Feature(f"Einsum|{SCALED_GEMM}", "expand_product", writes="MatMul Squeeze Unsqueeze"),
    Feature("Gemm", "unflatten_gemm", writes="MatMul"),
    Feature("Softmax", "unflatten_scores group_heads merge_masks fuse_attention", "attention", writes=BUILDER),
    Feature("Attention", "expand_attention", writes="And Less MatMul Max Not Pad ReduceMax Softmax Tanh"),
    Feature("Erf|Tanh", "fuse_gelu"),
    Feature("Sqrt|Pow", "fuse_layer_norm"),
    Feature("Log", "fuse_log_softmax", writes="LogSoftmax"),
    Feature("Pad", "fold_conv_pad"),
    Feature("Conv", "fold_conv_affine fuse_expansion", "conv expanded_conv"),
    Feature("(Batch|Group|Instance)Normalization", lowerings="channel_norm"),
    Feature("(Linear|SVM).*|TreeEnsemble.*|Normalizer|Scaler", lowerings="classical"),
    Feature("Concat", lowerings="concat"),
    Feature("ConvTranspose", lowerings="conv_transpose"),
    Feature("GridSample", lowerings="grid_sample"),
    Feature("GroupQueryAttention", lowerings="grouped_attention"),
    Feature(".*(Layer|RMS)Normalization|Sqrt|Pow", lowerings="layer_norm"),
    Feature("Cast|Equal|Greater.*|Less.*|Where", lowerings="masks"),
    Feature("AveragePool|MaxPool", lowerings="pool"),
    Feature("GRU|.*LSTM", lowerings="recurrent"),
    Feature("Resize|Upsample", lowerings="resize"),
    Feature(".*Softmax", lowerings="softmax"),
]


@dataclass
class Needs:
    operators: set[str]
    dtypes: set[str]  # as ONNX names them

    def add_graph(self, graph: onnx.GraphProto) -> None:
        for port in (*graph.input, *graph.output):
            self._add_types(_element_types(port.type))
        self._add_types(tensor.data_type for tensor in graph.initializer)
        self._add_types(tensor.values.data_type for tensor in graph.sparse_initializer)
        self.add_nodes(graph.node)

    def add_nodes(self, nodes: Iterable[onnx.NodeProto]) -> None:
        for node in nodes:
            self.operators |= {node.op_type, node.op_type.removeprefix("QLinear")}
            for attribute in node.attribute:
                self._add_attribute(node, attribute)

    def _add_attribute(self, node: onnx.NodeProto, attribute: onnx.AttributeProto) -> None:
        self.add_graph(attribute.g)
        self._add_types([attribute.t.data_type, attribute.sparse_tensor.values.data_type])
        if re.fullmatch("to|.*dtype|.*datatype|.*precision|stash_type", attribute.name):
            self._add_types([attribute.i])
        if attribute.name == "activation":
            self.operators.add(attribute.s.decode(errors="replace"))
        is_unusual = {"alpha": attribute.f != 1, "beta": attribute.f != 1, "transA": attribute.i != 0}
        if node.op_type == "Gemm" and is_unusual.get(attribute.name):
            self.operators.add(SCALED_GEMM)

    def _add_types(self, numbers: Iterable[int]) -> None:
        self.dtypes |= {DataType.Name(number) for number in numbers if number and number in DataType.values()}


def _element_types(kind: onnx.TypeProto) -> Iterator[int]:
    yield from (kind.tensor_type.elem_type, kind.map_type.key_type)
    for inner in (kind.sequence_type.elem_type, kind.optional_type.elem_type, kind.map_type.value_type):
        if inner.WhichOneof("value"):
            yield from _element_types(inner)


def _capitalised_literals(text: str) -> set[str]:
    return set(re.findall(r'"([A-Z]\w+)"', text))


@cache
def operator_files() -> dict[Path, set[str]]:
    """The names in the function with which each registers its operators."""
    paths = sorted(path for folder in ("standard", "ml", "contrib") for path in SOURCES.glob(f"ops/{folder}/*.cpp"))
    return {path: _capitalised_literals(path.read_text().partition(f"void register_{path.stem}(")[2]) for path in paths}


def _helpers(path: Path, seen: set[Path]) -> set[Path]:
    """The file, and those of ops/support that it uses."""
    if path not in seen and path.exists():
        seen.add(path)
        for stem in re.findall(r'#include "(ops/support/\w+)\.h"', path.read_text()):
            _helpers(SOURCES / f"{stem}.h", seen)
            _helpers(SOURCES / f"{stem}.cpp", seen)
    return seen


@cache
def _borrowed_by(path: Path) -> Needs:
    """The operators that a file's kernels are written in terms of, and the types that they give them."""
    needs = Needs(set(), set())
    for text in (helper.read_text() for helper in _helpers(path, set())):
        if re.search(r"standard\(|schema_of\(", text):
            needs.operators |= _capitalised_literals(text)
            names = (name.upper() for name in re.findall(r"DType::(\w+)", text))
            needs.dtypes |= {{"FLOAT32": "FLOAT", "FLOAT64": "DOUBLE"}.get(name, name) for name in names}
    needs.dtypes &= set(DataType.keys()) - {"UNDEFINED", "FLOAT16", "BFLOAT16"}
    return needs


def kept_features(needs: Needs) -> list[Feature]:
    return [each for each in FEATURES if any(re.fullmatch(each.operators, name) for name in needs.operators)]


def kept_files(needs: Needs) -> list[Path]:
    return [path for path, names in operator_files().items() if names & needs.operators]


def needs_of(models: Iterable[onnx.ModelProto]) -> Needs:
    """What the models use, and then all that those operators may be rewritten to or computed by."""
    needs = Needs(set(BASIC_OPERATORS), set(BASIC_DTYPES))
    for model in models:
        needs.add_graph(model.graph)
        needs.add_nodes(node for function in model.functions for node in function.node)
    if needs.dtypes & {"FLOAT16", "BFLOAT16"}:
        needs.operators.add(HALF_FLOATS)
    count = 0
    while count < (count := len(needs.operators)):
        for feature in kept_features(needs):
            needs.operators |= set(feature.writes.split())
            needs.dtypes |= set(feature.dtypes.split())
        for path in kept_files(needs):
            needs.operators |= _borrowed_by(path).operators - operator_files()[path]
            needs.operators |= set(re.findall(r'standard\(\s*"(\w+)"', path.read_text()))
            needs.dtypes |= _borrowed_by(path).dtypes
    return needs


def kept_operators(needs: Needs) -> list[str]:
    return sorted(needs.operators & set().union(*operator_files().values()))


def _kept_header(needs: Needs) -> str:
    bits = sum(1 << DataType.Value(name) for name in needs.dtypes)
    tests = " ||\n         ".join(f'is("{name}")' for name in kept_operators(needs))
    return f"""namespace tenspeed {{
constexpr unsigned long long kKeptDTypes = {bits:#x};  // {", ".join(sorted(needs.dtypes))}
[[gnu::always_inline]] inline bool is_kept(std::string_view name) {{
#define is(kept) (name.size() == sizeof kept - 1 && __builtin_memcmp(name.data(), kept, sizeof kept - 1) == 0)
  return {tests};
#undef is
}}
}}
"""


def _registration(files: list[Path]) -> str:
    declarations = "".join(f"void register_{path.stem}(KeptOperators& ops);\n" for path in files)
    calls = "".join(f"  register_{path.stem}(kept);\n" for path in files)
    body = f"void register_all_operators(OpRegistry& ops) {{\n  KeptOperators kept{{ops}};\n{calls}}}\n"
    return f"namespace tenspeed {{\n{declarations}{body}}}\n"


def _rewrites_header(left_out: list[Feature]) -> str:
    """Comes before the list of passes, in which each that is left out becomes one that finds nothing."""
    declarations = (SOURCES / "passes/rewrites.h").read_text()
    nothing = "[](const Node&) { return std::optional<Patch>(); }"
    lines = (
        f"#define {name}{'(...)' if f'Rewrite {name}(' in declarations else ''} {nothing}\n"
        for feature in left_out
        for name in feature.rewrites.split()
    )
    return '#include "passes/rewrites.h"\n' + "".join(lines)


def _lowerings_header(left_out: list[Feature]) -> str:
    """Likewise for the list of tuned kernels."""
    nothing = "[](const Node&, const Lowering&) { return KernelPtr(); }"
    lines = (f"#define lower_{name} {nothing}\n" for feature in left_out for name in feature.lowerings.split())
    return '#include "cpu/lowering.h"\n' + "".join(lines)


def build_files(needs: Needs, models: list[Path]) -> dict[str, str]:
    def cmake_list(paths: Iterable[Path]) -> str:
        return " ".join(f"[==[{path.resolve()}]==]" for path in paths)

    features = kept_features(needs)
    left_out = [feature for feature in FEATURES if feature not in features]
    return {
        "kept.h": _kept_header(needs),
        "register.cpp": _registration(kept_files(needs)),
        "rewrites.h": _rewrites_header(left_out),
        "lowerings.h": _lowerings_header(left_out),
        "kept.cmake": f"set(operator_files {cmake_list(kept_files(needs))})\n"
        f"set(reduced_models {cmake_list(models)})\n"
        f'set(left_out_lowerings "{"|".join(name for each in left_out for name in each.lowerings.split())}")\n'
        f"set(keeps_control_flow {CONTROL_FLOW in features})\n"
        f"set(keeps_byte_products {INTEGERS in features})\n",
    }


def read_model(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except (OSError, DecodeError) as error:
        sys.exit(f"{path}: expected an ONNX model: {error}")
    if not model.HasField("graph"):
        sys.exit(f"{path}: expected an ONNX model, but it has no graph")
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--output", type=Path, required=True, metavar="DIR")
    arguments = parser.parse_args()
    needs = needs_of(map(read_model, arguments.models))
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name, text in build_files(needs, arguments.models).items():
        path = arguments.output / name
        if not path.exists() or path.read_text() != text:  # or all would be compiled again
            unfinished = path.with_suffix(".part")
            unfinished.write_text(text)
            unfinished.replace(path)
    print("Operators:", *kept_operators(needs))
    print("Element types:", *sorted(name.lower() for name in needs.dtypes))


if __name__ == "__main__":
    main()
