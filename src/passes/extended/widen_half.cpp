#include <unordered_set>

#include "ops/schema.h"
#include "passes/builder.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

using fused::is_half;

/// Whether its float32 kernel repays converting its inputs.
bool is_heavy(const Node& node) {
  if (node.operation.domain == kContribDomain) {
    constexpr std::string_view kTypes[] = {"Attention",
                                           "EmbedLayerNormalization",
                                           "FusedConv",
                                           "FusedGemm",
                                           "FusedMatMul",
                                           "GroupNorm",
                                           "GroupQueryAttention",
                                           "MatMulNBits",
                                           "MultiHeadAttention",
                                           "SkipGroupNorm",
                                           "SkipLayerNormalization",
                                           "SkipSimplifiedLayerNormalization"};
    return std::ranges::find(kTypes, node.operation.type) != std::end(kTypes);
  }
  return is_one_of(node, {"Attention", "BatchNormalization", "Conv", "ConvTranspose", "Gemm", "GroupNormalization",
                          "GRU", "InstanceNormalization", "LayerNormalization", "LSTM", "MatMul", "RMSNormalization",
                          "SimplifiedLayerNormalization"});
}

/// Whether a small change in its inputs makes only a small change in its result. Floor, Equal and the like are given
/// the rounded value.
bool can_follow(const Node& node) {
  // A bound that is left out is the largest number of the type.
  if (node.operation.is("Clip")) return node.input(1) != nullptr && node.input(2) != nullptr;
  if (node.operation.domain == kContribDomain && node.operation.type.ends_with("Gelu")) return true;
  return fused::is_elementwise(node) || is_one_of(node, {"AveragePool", "Concat",
                                                         "Expand",      "Flatten",
                                                         "Gather",      "GlobalAveragePool",
                                                         "IsNaN",       "MaxPool",
                                                         "Pad",         "Pow",
                                                         "PRelu",       "ReduceMean",
                                                         "ReduceSum",   "Reshape",
                                                         "Resize",      "RotaryEmbedding",
                                                         "Shape",       "Slice",
                                                         "Softmax",     "Split",
                                                         "Squeeze",     "Transpose",
                                                         "Unsqueeze",   "Where"});
}

class HalfWidener {
 public:
  explicit HalfWidener(int64_t opset) : opset_(opset) {}

  std::optional<Patch> operator()(const Node& root) {
    // The result has a rank only if the node has passed its shape rule, which checks the types too.
    if (std::ranges::none_of(root.inputs(), is_half) || !rank_of(root.output()) || opset_ < kFirstOpset) {
      return std::nullopt;
    }
    const bool has_wide_input = std::ranges::any_of(root.inputs(), [&](const Edge* x) { return wide_form(x); });
    if (has_wide_input && root.operation.is("Cast") && is_float32(root.output())) {
      return Patch::forward({wide_form(root.input(0))});
    }
    if (!is_heavy(root) && !(has_wide_input && can_follow(root))) return std::nullopt;
    return Builder::patch(opset_, [this, &root](Builder& builder) { return widen(builder, root); });
  }

 private:
  /// Before it, Cast named its type with a string.
  static constexpr int64_t kFirstOpset = 6;

  /// The value before we rounded it. A Cast of the model's own is part of its meaning, and stays.
  Edge* wide_form(const Edge* edge) const {
    return edge != nullptr && roundings_.contains(edge->producer()) ? edge->producer()->input(0) : nullptr;
  }

  Builder::Edges widen(Builder& builder, const Node& node) {
    Builder::Edges inputs = node.inputs();
    for (Edge*& input : inputs) {
      if (is_half(input)) input = wide_form(input) != nullptr ? wide_form(input) : builder.cast(input, DType::Float32);
    }
    Builder::Edges outputs = builder.copy(node, node.operation, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!is_half(node.output(i)) || !is_float32(outputs[i])) continue;
      outputs[i] = builder.cast(outputs[i], node.output(i)->type.dtype);
      roundings_.insert(outputs[i]->producer());
    }
    return outputs;
  }

  int64_t opset_;
  std::unordered_set<const Node*> roundings_;
};

}  // namespace

/// Products, convolutions and norms of 16-bit floats are computed in float32, and so is what follows them.
Rewrite widen_half(int64_t opset) { return HalfWidener(opset); }

}  // namespace tenspeed::passes
