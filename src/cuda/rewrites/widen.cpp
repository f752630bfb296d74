#include <algorithm>
#include <array>
#include <unordered_map>

#include "core/convert.h"
#include "cuda/lowering/expressions.h"
#include "cuda/lowering/recipe.h"
#include "cuda/rewrites/editing.h"
#include "cuda/rewrites/precision.h"
#include "cuda/rewrites/rewrites.h"
#include "ops/fused.h"
#include "ops/schema.h"

namespace tenspeed::cuda {
namespace {

/// The shared passes write these out in standard operators.
bool is_expanded(const Node& node) {
  constexpr std::string_view kTypes[] = {"Attention",
                                         "BiasGelu",
                                         "EmbedLayerNormalization",
                                         "FastGelu",
                                         "FusedConv",
                                         "FusedGemm",
                                         "FusedMatMul",
                                         "GroupNorm",
                                         "MultiHeadAttention",
                                         "SkipGroupNorm",
                                         "SkipLayerNormalization",
                                         "SkipSimplifiedLayerNormalization"};
  return node.operation.domain == kContribDomain ? std::ranges::count(kTypes, node.operation.type) > 0
                                                 : is_one_of(node, {"Attention", "Einsum"});
}

/// The 16-bit type of the node's data, if it can be widened.
std::optional<DType> narrow_type(const Node& node) {
  if (node.body || (!is_generic(node) && !is_expanded(node))) return std::nullopt;
  // The result has a rank only if the node has passed its shape rule, which checks the types too.
  if (node.output() == nullptr || !node.output()->type.dims) return std::nullopt;
  // A table stays as it is, and a bound that is left out is the largest number of the type.
  if (node.operation.is("Gather") && node.input(0)->constant()) return std::nullopt;
  if (node.operation.is("Clip") && (node.input(1) == nullptr || node.input(2) == nullptr)) return std::nullopt;
  std::optional<DType> dtype;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Edge* input = node.input(i);
    if (!carries_data(node, i) || (input->constant() && !fused::is_half(input))) continue;
    if (!fused::is_half(input) || dtype.value_or(input->type.dtype) != input->type.dtype) return std::nullopt;
    dtype = input->type.dtype;
  }
  const auto keeps_type = [&](const Edge* output) {
    return output == nullptr || !is_floating(output->type.dtype) || output->type.dtype == dtype;
  };
  return std::ranges::all_of(node.outputs(), keeps_type) ? dtype : std::nullopt;
}

Edge* add_marked_cast(Graph& graph, Node* position, Edge* edge, DType narrow, DType to) {
  Edge* cast = add_cast(graph, position, edge, to);
  cast->producer()->operation.set(kWidenedFrom, static_cast<int64_t>(narrow));
  return cast;
}

/// Rounded to 16 bits, GELU's factors are too far off for its pattern to match. Null for any other edge.
Edge* unrounded_factor(Graph& graph, const Edge* edge) {
  if (!edge->constant() || edge->constant()->size() != 1) return nullptr;
  for (const float exact : {1.41421356F, 0.70710678F, 0.79788456F, 0.044715F}) {
    if (double_at(convert(Tensor::scalar(exact), edge->type.dtype)) == double_at(edge->constant()->tensor()))
      return graph.add_constant(edge->name, Tensor::scalar(exact).reshaped(edge->constant()->shape()));
  }
  return nullptr;
}

/// Whether an Erf or a Tanh reads the node's result within the few steps that GELU takes.
bool leads_to_gelu(const Node& node, int steps = 3) {
  if (!is_one_of(node, {"Add", "Div", "Mul"}) || steps == 0 || node.output()->uses().size() != 1) return false;
  const Node& reader = *node.output()->uses()[0].node;
  return is_one_of(reader, {"Erf", "Tanh"}) || leads_to_gelu(reader, steps - 1);
}

void widen_one(Graph& graph) {
  std::unordered_map<const Edge*, Edge*> wide_forms;
  std::vector<Edge*> roundings;
  const std::vector<Node*> nodes = graph.nodes();
  for (size_t position = 0; position < nodes.size(); ++position) {
    Node* node = nodes[position];
    const std::optional<DType> dtype = narrow_type(*node);
    if (!dtype) continue;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      Edge* input = node->input(i);
      if (!carries_data(*node, i) || !fused::is_half(input)) continue;
      if (Edge* exact = leads_to_gelu(*node) ? unrounded_factor(graph, input) : nullptr) {
        graph.set_input(node, i, exact);
        continue;
      }
      Edge*& wide = wide_forms[input];
      if (wide == nullptr) wide = add_marked_cast(graph, node, input, *dtype, DType::Float32);
      graph.set_input(node, i, wide);
    }
    for (Edge* output : node->outputs()) {
      if (!fused::is_half(output)) continue;
      const std::vector<Use> uses = output->uses();
      output->type.dtype = DType::Float32;
      Edge* rounded =
          add_marked_cast(graph, position + 1 < nodes.size() ? nodes[position + 1] : nullptr, output, *dtype, *dtype);
      for (const Use& use : uses) graph.set_input(use.node, use.input, rounded);
      wide_forms[rounded] = output;
      roundings.push_back(rounded);
    }
  }
  for (const Edge* rounded : roundings) {
    if (rounded->uses().empty()) graph.remove_node(rounded->producer());
  }
}

}  // namespace

bool is_product(const Node& node) {
  return fused::is(node.operation, fused::kConv) || fused::is(node.operation, fused::kMatMul) ||
         is_one_of(node, {"Conv", "ConvTranspose", "Gemm", "MatMul"});
}

bool is_generic(const Node& node) {
  if (is_mapped(node)) return !is_one_of(node, {"Cast", "DequantizeLinear", "QuantizeLinear"});
  if (node.body) {
    return is_product(node) ||
           std::ranges::any_of(
               std::array{fused::kActivation, fused::kAttention, fused::kElementwise, fused::kLayerNorm},
               [&](std::string_view type) { return fused::is(node.operation, type); });
  }
  if (is_one_of(node, {"BatchNormalization", "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}))
    return node.outputs().size() == 1;
  return is_product(node) || is_one_of(node, {"ArgMax",
                                              "ArgMin",
                                              "AveragePool",
                                              "Concat",
                                              "DepthToSpace",
                                              "Expand",
                                              "Flatten",
                                              "Gather",
                                              "GlobalAveragePool",
                                              "GlobalMaxPool",
                                              "GroupNormalization",
                                              "Identity",
                                              "InstanceNormalization",
                                              "LogSoftmax",
                                              "MaxPool",
                                              "Pad",
                                              "ReduceMax",
                                              "ReduceMean",
                                              "ReduceMin",
                                              "ReduceSum",
                                              "Reshape",
                                              "Resize",
                                              "Shape",
                                              "Slice",
                                              "Softmax",
                                              "SpaceToDepth",
                                              "Split",
                                              "Squeeze",
                                              "Tile",
                                              "Transpose",
                                              "Unsqueeze",
                                              "Upsample"});
}

bool carries_data(const Node& node, size_t input) {
  const Edge* edge = node.input(input);
  return edge != nullptr && is_floating(edge->type.dtype) && (input == 0 || !is_one_of(node, {"Resize", "Upsample"}));
}

void widen(Graph& graph) { edit_all(graph, widen_one); }

}  // namespace tenspeed::cuda
