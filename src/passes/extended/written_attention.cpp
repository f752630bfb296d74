#include "passes/extended/written_attention.h"

#include <limits>

#include "passes/queries.h"

namespace tenspeed::passes {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();

Edge* causal_mask(Builder& builder, const WrittenAttention& attention) {
  Edge* queries = builder.unsqueeze(builder.indices(builder.size_of(attention.q, 2)), {1});
  Edge* ends = builder.op("Add", {queries, builder.op("Add", {attention.causal_offset, builder.ints({1})})});
  return builder.op("Less", {builder.indices(builder.size_of(attention.k, 2)), ends});
}

}  // namespace

void WrittenAttention::set_bias(Builder& builder, Edge* addend) {
  visible = builder.op("Not", {builder.op("Equal", {addend, builder.number(kHidden)})});
  bias = addend;
}

Edge* WrittenAttention::write(Builder& builder) const {
  Edge* keep = visible;
  Edge* addend = bias;
  if (causal_offset != nullptr) {
    keep = causal_mask(builder, *this);
    // A bias that may hide keys may be anything, and must not reveal later ones.
    if (visible != nullptr && bias != nullptr) addend = builder.op("Where", {keep, bias, builder.number(0)});
    if (visible != nullptr) keep = builder.op("And", {keep, visible});
  }

  Edge* groups = may_share_heads ? builder.size_of(k, 1) : nullptr;
  Edge* repeats = may_share_heads ? builder.op("Div", {builder.size_of(q, 1), groups}) : nullptr;
  const auto by_group = [&](Edge* x) {
    const size_t rank = rank_of(x).value();
    return may_share_heads && rank >= 3 ? builder.split_axis(x, rank - 3, groups, repeats) : x;
  };
  const auto shared = [&](Edge* x) { return may_share_heads ? builder.unsqueeze(x, {2}) : x; };

  Edge* queries = builder.op("Mul", {by_group(q), builder.number(soft_cap > 0 ? scale / soft_cap : scale)});
  Edge* scores = builder.op("MatMul", {queries, shared(builder.transpose(k, {0, 1, 3, 2}))});
  if (soft_cap > 0) scores = builder.op("Mul", {builder.op("Tanh", {scores}), builder.number(soft_cap)});
  if (keep != nullptr) scores = builder.op("Where", {by_group(keep), scores, builder.number(kHidden)});
  if (addend != nullptr) scores = builder.op("Add", {scores, by_group(addend)});
  Edge* is_hidden = builder.op("Equal", {builder.with_axes("ReduceMax", scores, {-1}), builder.number(kHidden)});
  Edge* softmax = builder.op("Softmax", {scores}, {{"axis", int64_t{-1}}});
  Edge* result = builder.op("MatMul", {builder.op("Where", {is_hidden, builder.number(0), softmax}), shared(v)});
  return may_share_heads ? builder.merge_axes(result, 1) : result;
}

int64_t fixed_size(const Edge* edge, int64_t axis) {
  const Dims& dims = edge->type.dims.value();
  const Dim& size = dims[axis < 0 ? axis + std::ssize(dims) : axis];
  return size.is_constant() ? size.value() : 0;
}

Edge* split_heads(Builder& builder, Edge* x, int64_t heads) {
  return builder.transpose(builder.op("Reshape", {x, builder.ints({0, 0, heads, fixed_size(x, -1) / heads})}),
                           {0, 2, 1, 3});
}

Edge* merge_heads(Builder& builder, Edge* x) {
  Edge* width = builder.op("Mul", {builder.size_of(x, 1), builder.size_of(x, 3)});
  return builder.op("Reshape", {builder.transpose(x, {0, 2, 1, 3}), builder.concat({builder.ints({0, 0}), width})});
}

Edge* after_past(Builder& builder, Edge* past, Edge* fresh) {
  return past != nullptr ? builder.concat({past, fresh}, 2) : fresh;
}

Edge* past_length(Builder& builder, Edge* past) {
  return past != nullptr ? builder.size_of(past, 2) : builder.ints({0});
}

}  // namespace tenspeed::passes
