#include "passes/extended/expand_contrib.h"
#include "passes/queries.h"

namespace tenspeed::passes {
namespace {

/// As in the files that ONNX Runtime saves, these norms are standard operators in any opset.
Edge* normalize(Builder& builder, const Node& node, std::string_view type, Builder::Edges inputs) {
  std::erase(inputs, nullptr);
  return builder.op(type, inputs, {{"epsilon", node.operation.get_float("epsilon", 1e-12F)}});
}

Builder::Edges skip_norm(Builder& builder, const Node& node) {
  const bool is_centred = node.operation.type == "SkipLayerNormalization";
  // The bias comes first, as it belongs to the product that made the input.
  Edge* sum = plus(builder, plus(builder, node.input(0), node.input(is_centred ? 4 : 3)), node.input(1));
  Edge* result = is_centred ? normalize(builder, node, "LayerNormalization", {sum, node.input(2), node.input(3)})
                            : normalize(builder, node, "SimplifiedLayerNormalization", {sum, node.input(2)});
  return {result, nullptr, nullptr, sum};
}

Builder::Edges embed_norm(Builder& builder, const Node& node) {
  enum Input : uint8_t {
    kWords,
    kSegments,
    kWordTable,
    kPositionTable,
    kSegmentTable,
    kGamma,
    kBeta,
    kMask,
    kPositions
  };
  const auto look_up = [&](Input table, Edge* ids) {
    return ids != nullptr ? builder.op("Gather", {node.input(table), ids}) : nullptr;
  };
  Edge* words = node.input(kWords);
  Edge* positions = node.input(kPositions);
  if (positions == nullptr) positions = builder.indices(builder.size_of(words, 1));
  Edge* sum = plus(builder, look_up(kWordTable, words), look_up(kPositionTable, positions));
  sum = plus(builder, sum, look_up(kSegmentTable, node.input(kSegments)));

  Edge* mask = node.input(kMask);
  if (mask == nullptr) mask = builder.op("Sub", {words, words});
  Edge* ones = builder.cast(builder.op("Equal", {mask, builder.constant(Tensor::scalar<int32_t>(1))}), DType::Int32);
  Edge* lengths = builder.squeeze(builder.with_axes("ReduceSum", ones, {1}), {1});
  return {normalize(builder, node, "LayerNormalization", {sum, node.input(kGamma), node.input(kBeta)}), lengths, sum};
}

Builder::Edges group_norm(Builder& builder, const Node& node) {
  enum Input : uint8_t { kX, kGamma, kBeta, kSkip, kBias };
  const Operation& op = node.operation;
  const bool channels_last = op.get_bool("channels_last", true);
  Edge* sum = node.input(kX);
  for (Edge* addend : {node.input(kSkip), node.input(kBias)}) {
    if (addend == nullptr) continue;
    if (rank_of(addend) < 4)
      addend = builder.unsqueeze(addend, channels_last ? std::vector<int64_t>{-3, -2} : std::vector<int64_t>{-2, -1});
    sum = plus(builder, sum, addend);
  }
  // Only from opset 21 on does it have a scale for each channel.
  const Operation norm{"",
                       "GroupNormalization",
                       21,
                       {{"num_groups", op.get_int("groups")}, {"epsilon", op.get_float("epsilon", 1e-5F)}}};
  Edge* y = channels_last ? builder.transpose(sum, {0, 3, 1, 2}) : sum;
  y = builder.op(norm, {y, node.input(kGamma), node.input(kBeta)});
  if (op.get_bool("activation")) y = builder.op("Mul", {y, builder.op("Sigmoid", {y})});
  return {channels_last ? builder.transpose(y, {0, 2, 3, 1}) : y, sum};
}

}  // namespace

Builder::Recipe contrib_norm(const Node& node) {
  const std::string& type = node.operation.type;
  Builder::Edges (*write)(Builder&, const Node&) = nullptr;
  if (type == "SkipLayerNormalization" || type == "SkipSimplifiedLayerNormalization") {
    const bool gives_statistics = is_used(node.output(1)) || is_used(node.output(2));
    if (!gives_statistics) write = skip_norm;
  }
  if (type == "EmbedLayerNormalization") write = embed_norm;
  if (type == "GroupNorm" || type == "SkipGroupNorm") write = group_norm;
  if (write == nullptr) return nullptr;
  return [&node, write](Builder& builder) { return write(builder, node); };
}

}  // namespace tenspeed::passes
