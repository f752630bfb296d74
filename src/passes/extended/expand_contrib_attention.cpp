#include <array>
#include <cmath>

#include "passes/extended/expand_contrib.h"
#include "passes/extended/written_attention.h"
#include "passes/quantized/quantizers.h"

namespace tenspeed::passes {
namespace {

/// QAttention has its mask in that place.
Edge* score_bias(const Node& node) { return node.operation.type == "QAttention" ? nullptr : node.input(5); }

/// Which keys are seen, as bool [batch, keys], by a list of each sample's end, and then perhaps of each one's start.
Edge* within_bounds(Builder& builder, Edge* mask, const WrittenAttention& attention) {
  Edge* bounds = builder.unsqueeze(builder.cast(mask, DType::Int64), {1});
  bounds = builder.concat({bounds, builder.op("Sub", {bounds, bounds})});
  Edge* batch = builder.size_of(attention.q, 0);
  Edge* ends = builder.op("Slice", {bounds, builder.ints({0}), batch});
  Edge* starts = builder.op("Slice", {bounds, batch, builder.op("Add", {batch, batch})});
  Edge* keys = builder.indices(builder.size_of(attention.k, 2));
  return builder.op("And", {builder.op("Less", {keys, ends}), builder.op("Not", {builder.op("Less", {keys, starts})})});
}

Edge* penalties(Builder& builder, const Operation& op, Edge* mask, const WrittenAttention& attention) {
  Edge* seen = rank_of(mask) == 1 ? within_bounds(builder, mask, attention)
                                  : builder.op("Greater", {mask, builder.constant(Tensor::scalar<int32_t>(0))});
  seen = rank_of(mask) == 3 ? builder.unsqueeze(seen, {1}) : builder.unsqueeze(seen, {1, 2});
  return builder.op("Where", {seen, builder.number(0), builder.number(op.get_float("mask_filter_value", -10000))});
}

/// Gives the result and the present keys and values.
Builder::Edges attend(Builder& builder, const Node& node, std::array<Edge*, 3> qkv, Edge* mask,
                      const std::array<Edge*, 2>& past) {
  const Operation& op = node.operation;
  for (Edge*& part : qkv) {
    if (rank_of(part) == 3) part = split_heads(builder, part, op.get_int("num_heads"));
  }
  WrittenAttention attention{.q = qkv[0],
                             .k = after_past(builder, past[0], qkv[1]),
                             .v = after_past(builder, past[1], qkv[2]),
                             .scale = op.get_float("scale", 0)};
  if (attention.scale == 0) attention.scale = 1 / std::sqrt(static_cast<float>(fixed_size(attention.q, -1)));
  if (mask != nullptr) attention.bias = penalties(builder, op, mask, attention);
  if (score_bias(node) != nullptr || !std::isfinite(op.get_float("mask_filter_value", 0))) {
    Edge* bias = attention.bias != nullptr ? plus(builder, attention.bias, score_bias(node)) : score_bias(node);
    if (bias != nullptr) attention.set_bias(builder, bias);
  }
  if (op.get_bool("unidirectional")) {
    // A lone query sees every key.
    Edge* is_lone = builder.op("Equal", {builder.size_of(attention.q, 2), builder.ints({1})});
    attention.causal_offset =
        builder.op("Where", {is_lone, builder.size_of(attention.k, 2), past_length(builder, past[0])});
  }
  return {merge_heads(builder, attention.write(builder)), attention.k, attention.v};
}

Builder::Edges projecting_attention(Builder& builder, const Node& node) {
  enum Input : uint8_t { kInput, kWeights, kBias };
  const bool is_quantized = node.operation.type == "QAttention";
  Edge* mask = node.input(is_quantized ? 5 : 3);
  Edge* packed_past = node.input(is_quantized ? 8 : 4);
  Edge* all = is_quantized ? scaled_product(builder, {node.input(kInput), node.input(3), node.input(6)},
                                            {node.input(kWeights), node.input(4), node.input(7)})
                           : builder.op("MatMul", {node.input(kInput), node.input(kWeights)});
  all = plus(builder, all, node.input(kBias));
  const int64_t total = fixed_size(node.input(kWeights), 1);
  const std::span<const int64_t> widths = node.operation.get_ints("qkv_hidden_sizes");
  const int64_t width = widths.empty() ? total / 3 : widths[0];
  const std::array qkv{builder.slice(all, 2, 0, width), builder.slice(all, 2, width, 2 * width),
                       builder.slice(all, 2, 2 * width, total)};
  std::array<Edge*, 2> past{};
  for (int64_t i = 0; i < 2 && packed_past != nullptr; ++i) {
    past[i] = builder.op("Gather", {packed_past, builder.constant(Tensor::scalar(i))});
  }
  const Builder::Edges results = attend(builder, node, qkv, mask, past);
  if (!is_used(node.output(1))) return {results[0]};
  return {results[0], builder.concat({builder.unsqueeze(results[1], {0}), builder.unsqueeze(results[2], {0})})};
}

Builder::Edges multi_head_attention(Builder& builder, const Node& node) {
  enum Input : uint8_t { kBias = 3, kMask, kPastKey = 6, kPastValue };
  std::array qkv{node.input(0), node.input(1), node.input(2)};
  for (int64_t i = 0; i < 3 && node.input(kBias) != nullptr; ++i) {
    // Keys and values that come split into heads are from a cache, and have their bias already.
    if (rank_of(qkv[i]) == 4) continue;
    const int64_t first = i * fixed_size(node.input(0), -1);
    const int64_t width = fixed_size(qkv[i], -1);
    // A bias of unknown length would hide a width of 1.
    Edge* part =
        builder.op("Reshape", {builder.slice(node.input(kBias), 0, first, first + width), builder.ints({width})});
    qkv[i] = plus(builder, qkv[i], part);
  }
  return attend(builder, node, qkv, node.input(kMask), {node.input(kPastKey), node.input(kPastValue)});
}

bool has_fixed_width(const Edge* x) { return x != nullptr && rank_of(x) <= 4 && fixed_size(x, -1) > 0; }

bool is_common_projecting_form(const Node& node) {
  const Operation& op = node.operation;
  if (op.get_bool("do_rotary") || op.get_bool("past_present_share_buffer")) return false;
  return has_fixed_width(node.input(1)) && rank_of(node.input(op.type == "QAttention" ? 5 : 3)) != 4;
}

bool is_common_multi_head_form(const Node& node) {
  enum Input : uint8_t { kMask = 4, kPastLength = 8 };
  constexpr size_t kScoresOutput = 3;
  if (node.input(kPastLength) != nullptr || is_used(node.output(kScoresOutput)) || rank_of(node.input(kMask)) == 4)
    return false;
  return has_fixed_width(node.input(0)) && has_fixed_width(node.input(1)) && has_fixed_width(node.input(2));
}

}  // namespace

Builder::Recipe contrib_attention(const Node& node) {
  const std::string& type = node.operation.type;
  const bool projects = type == "Attention" || type == "QAttention";
  if ((!projects && type != "MultiHeadAttention") || rank_of(score_bias(node)) == 0) return nullptr;
  if (!(projects ? is_common_projecting_form(node) : is_common_multi_head_form(node))) return nullptr;
  return [&node, projects](Builder& builder) {
    return (projects ? projecting_attention : multi_head_attention)(builder, node);
  };
}

}  // namespace tenspeed::passes
