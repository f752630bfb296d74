#include <cmath>
#include <limits>

#include "passes/extended/written_attention.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };
constexpr size_t kScoresOutput = 3;

bool is_common_form(const Node& node) {
  const Operation& op = node.operation;
  if (node.input(kLengths) != nullptr || is_used(node.output(kScoresOutput))) return false;
  if (op.get_int("left_window_size", -1) >= 0 || op.get_int("right_window_size", -1) >= 0) return false;
  if (op.get_dtype("softmax_precision", DType::Float32) == DType::Float64) return false;
  const Edge* mask = node.input(kMask);
  if (mask != nullptr && !is_float32(mask) && mask->type.dtype != DType::Bool) return false;
  return std::ranges::all_of(std::initializer_list<Input>{kQuery, kKey, kValue}, [&](Input index) {
    const Edge* x = node.input(index);
    return is_float32(x) && fixed_size(x, -1) > 0;
  });
}

/// Keys beyond the mask's last axis are hidden, except that before opset 24 an axis of size 1 is broadcast.
Edge* padded_to_keys(Builder& builder, const Node& node, Edge* keys) {
  Edge* mask = node.input(kMask);
  const size_t rank = rank_of(mask).value();
  if (mask->type.dims->back() == keys->type.dims.value()[2]) return mask;
  Edge* covered = builder.size_of(mask, rank - 1);
  Edge* missing = builder.op("Sub", {builder.size_of(keys, 2), covered});
  if (node.operation.opset < 24) {
    missing = builder.op("Where", {builder.op("Equal", {covered, builder.ints({1})}), builder.ints({0}), missing});
  }
  // A mask that is too long must fail, not be cut.
  missing = builder.op("Max", {missing, builder.ints({0})});
  Edge* pads = builder.concat({builder.ints(std::vector<int64_t>(2 * rank - 1, 0)), missing});
  if (!is_float32(mask)) return builder.op("Pad", {mask, pads});
  return builder.op("Pad", {mask, pads, builder.number(-std::numeric_limits<float>::infinity())});
}

Builder::Edges write_out(Builder& builder, const Node& node) {
  const Operation& op = node.operation;
  const bool is_packed = rank_of(node.input(kQuery)) == 3;
  const auto by_head = [&](Input index, std::string_view heads) {
    return is_packed ? split_heads(builder, node.input(index), op.get_int(heads)) : node.input(index);
  };
  Edge* queries = by_head(kQuery, "q_num_heads");
  Edge* keys = by_head(kKey, "kv_num_heads");
  WrittenAttention attention{.q = queries,
                             .k = after_past(builder, node.input(kPastKey), keys),
                             .v = after_past(builder, node.input(kPastValue), by_head(kValue, "kv_num_heads")),
                             .may_share_heads = queries->type.dims.value()[1] != keys->type.dims.value()[1],
                             .soft_cap = op.get_float("softcap", 0)};
  attention.scale = op.get_float("scale", 1 / std::sqrt(static_cast<float>(fixed_size(attention.q, -1))));
  if (op.get_bool("is_causal")) attention.causal_offset = past_length(builder, node.input(kPastKey));
  if (node.input(kMask) != nullptr) {
    Edge* mask = padded_to_keys(builder, node, attention.k);
    if (is_float32(mask)) {
      attention.set_bias(builder, mask);
    } else {
      attention.visible = mask;
    }
  }
  Edge* result = attention.write(builder);
  return {is_packed ? merge_heads(builder, result) : result, attention.k, attention.v};
}

}  // namespace

/// The standard Attention operator is written out, for `fuse_attention`.
std::optional<Patch> expand_attention(const Node& root) {
  if (!root.operation.is("Attention") || !rank_of(root.output()) || !is_common_form(root)) return std::nullopt;
  return Builder::patch(root.operation.opset, [&root](Builder& builder) { return write_out(builder, root); });
}

}  // namespace tenspeed::passes
