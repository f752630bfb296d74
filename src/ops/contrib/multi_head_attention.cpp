// Attention and QAttention, which project their input themselves, and MultiHeadAttention, which is given the
// projections.

#include <array>

#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"
#include "ops/support/scaled_product.h"

namespace tenspeed {
namespace {

bool is_quantized(const Operation& op) { return op.type == "QAttention"; }

/// The position of the additive bias, which QAttention lacks.
size_t score_bias(const Operation& op) { return is_quantized(op) ? Arity::kAny : 5; }

/// `scores` is [batch, heads, queries, keys].
void check_masks(const Inference& node, size_t mask, const Dims& scores) {
  expect_dtype(node, score_bias(node.op), "attention_bias", {node.dtype(0)});
  expect_broadcasts_to(node, score_bias(node.op), "attention_bias", scores);
  if (!node.has_input(mask)) return;
  expect_dtype(node, mask, "the mask", {DType::Int32});
  if (node.rank(mask) == 1) {
    expect_dims(node, mask, "a mask of positions",
                {differ(node.dims(mask)[0], scores[0]) ? scores[0] * 2 : node.dims(mask)[0]});
  } else if (node.rank(mask) == 2) {
    expect_broadcasts_to(node, mask, "the mask", {scores[0], scores[3]});
  } else {
    expect_dims(node, mask, "the mask", {scores[0], scores[2], scores[3]});
  }
}

/// What a mask adds to the scores. One of rank 1 lists each sample's end, then perhaps each sample's start.
Tensor mask_penalties(const Tensor& mask, const Shape& scores, float penalty) {
  const int64_t batch = scores[0];
  const int64_t queries = mask.rank() == 3 ? scores[2] : 1;
  const Strides strides = mask.rank() == 2
                              ? broadcast_strides(mask.shape(), dense_strides(mask.shape()), {batch, scores[3]})
                              : Strides{scores[3], 1};
  const int32_t* values = mask.data<int32_t>();
  const auto is_seen = [&](int64_t row, int64_t key) {
    if (mask.rank() > 1) return values[row * strides[0] + key * strides[1]] > 0;
    return key < values[row] && (mask.size() == batch || key >= values[batch + row]);
  };
  Tensor penalties(DType::Float32, {batch, 1, queries, scores[3]});
  for (int64_t i = 0; i < penalties.size(); ++i)
    penalties.data<float>()[i] = is_seen(i / scores[3], i % scores[3]) ? 0 : penalty;
  return penalties;
}

Tensor swap_heads_and_tokens(const Tensor& x) {
  return standard("Transpose", {x}, {{"perm", std::vector<int64_t>{0, 2, 1, 3}}});
}

Tensor split_heads(const Tensor& x, int64_t heads) {
  if (x.rank() == 4) return x;
  return swap_heads_and_tokens(x.reshaped({x.shape()[0], x.shape()[1], heads, x.shape()[2] / heads}));
}

/// Writes output 0, and returns the present keys and values.
std::array<Tensor, 2> attend(Call& call, std::array<Tensor, 3> qkv, const Tensor* mask,
                             const std::array<Tensor, 2>& past) {
  for (Tensor& part : qkv) part = split_heads(part, call.op.get_int("num_heads"));
  Shape scores = qkv[0].shape();
  scores[3] = qkv[1].shape()[2] + (past[0].rank() == 4 ? past[0].shape()[2] : 0);
  Tensor bias = Tensor::zeros(DType::Float32, {1});
  if (mask != nullptr) bias = mask_penalties(*mask, scores, call.op.get_float("mask_filter_value", -10000));
  bias = add_optional(convert(bias, qkv[0].dtype()), call.optional_input(score_bias(call.op)));
  AttributeList attributes{{"is_causal", int64_t{call.op.get_bool("unidirectional") && scores[2] > 1}}};
  if (call.op.get_float("scale", 0) != 0) attributes.emplace_back("scale", call.op.get_float("scale"));
  const std::vector<Value> results =
      run_standard("Attention", {qkv[0], qkv[1], qkv[2], bias, past[0], past[1]}, attributes, 3);
  copy_all(swap_heads_and_tokens(results[0].tensor()), call.output());
  return {results[1].tensor(), results[2].tensor()};
}

enum ProjectingInput : uint8_t { kInput, kWeights, kProjectionBias };
constexpr QuantizedInput kQuantizedInput{kInput, 3, 6};
constexpr QuantizedInput kQuantizedWeights{kWeights, 4, 7};

size_t mask_index(const Operation& op) { return is_quantized(op) ? 5 : 3; }
size_t packed_past(const Operation& op) { return is_quantized(op) ? 8 : 4; }

/// The widths of Q, K and V.
Dims projection_widths(const Operation& op, const Dim& total) {
  const std::span<const int64_t> given = op.get_ints("qkv_hidden_sizes");
  if (given.empty()) return Dims(3, divide_evenly(total, 3, "the columns of the weights"));
  Dims widths(given.begin(), given.end());
  require(given.size() == 3 && given[0] == given[1] && given[0] > 0 && given[2] > 0 &&
              !differ(widths[0] * 2 + widths[2], total),
          "qkv_hidden_sizes must be three positive sizes, the first two equal, that add up to {}, got {}", total,
          widths);
  return widths;
}

void quantized_types(Inference& node) {
  for (const size_t i : {0, 1}) node.set_dtype(i, node.dtype(kProjectionBias));
}

void projecting_shapes(Inference& node) {
  for (const std::string_view name : {"do_rotary", "past_present_share_buffer"}) {
    if (node.op.get_bool(name)) fail(ErrorCode::NotImplemented, "{} is not implemented", name);
  }
  const size_t past = packed_past(node.op);
  expect_rank(node, kInput, "the input", 3);
  const Dims& x = node.dims(kInput);
  expect_dims(node, kWeights, "the weights", {x[2], Dim::unknown()});
  expect_dims(node, kProjectionBias, "the bias", {node.dims(kWeights)[1]});
  if (is_quantized(node.op)) {
    check_quantized(node, kQuantizedInput, {1});
    check_quantized(node, kQuantizedWeights, {node.dims(kWeights)[1]});
    require_same_dtype(node, kProjectionBias, kQuantizedWeights.scale);
  } else {
    expect_same_floats(node, kProjectionBias);
  }
  const Dims widths = projection_widths(node.op, node.dims(kWeights)[1]);
  const int64_t heads = node.op.get_int("num_heads");
  const Dim depth = divide_evenly(widths[0], heads, "for num_heads, the width of Q");
  divide_evenly(widths[2], heads, "for num_heads, the width of V");
  require((!node.has_input(past) && node.output_count() == 1) || !differ(widths[0], widths[2]),
          "with a cache, K and V must be equally wide, got {}", widths);
  expect_dtype(node, past, "past", {node.output(0).dtype});
  expect_dims(node, past, "past", {2, x[0], heads, Dim::unknown(), depth});
  const Dim keys = node.has_input(past) ? node.dims(past)[3] + x[1] : x[1];
  check_masks(node, mask_index(node.op), {x[0], heads, x[1], keys});
  node.set_dims(0, {x[0], x[1], widths[2]});
  node.set_dims(1, {2, x[0], heads, keys, depth});
}

void projecting_attention(Call& call) {
  const Tensor product = is_quantized(call.op) ? scaled_product(read_quantized(call, kQuantizedInput),
                                                                read_quantized(call, kQuantizedWeights))
                                               : standard("MatMul", {call.input(kInput), call.input(kWeights)});
  const Tensor all = add_optional(product, call.optional_input(kProjectionBias));
  const Dims widths = projection_widths(call.op, all.shape()[2]);
  std::array<Tensor, 3> qkv;
  for (int64_t i = 0; i < 3; ++i) qkv[i] = copy_part(all, 2, i * widths[0].value(), widths[i].value());
  std::array<Tensor, 2> past;
  for (int64_t i = 0; i < 2 && call.has_input(packed_past(call.op)); ++i)
    past[i] = standard("Gather", {call.input(packed_past(call.op)), Tensor::scalar(i)});
  const std::array<Tensor, 2> present = attend(call, qkv, call.optional_input(mask_index(call.op)), past);
  for (int64_t i = 0; i < 2 && call.output_count() > 1; ++i)
    copy_run(present[i], 0, call.output(1), i * present[i].size(), present[i].size());
}

enum Input : uint8_t { kQuery, kKey, kValue, kBias, kKeyMask, kPastKey = 6, kPastValue };

void multi_head_shapes(Inference& node) {
  if (!node.has_input(kValue)) fail(ErrorCode::NotImplemented, "packed keys and values are not implemented");
  expect_same_floats(node, kBias);
  expect_rank(node, kQuery, "the query", 3);
  expect_least_rank(node, kKey, "the key", 3);
  expect_rank(node, kValue, "the value", node.rank(kKey));
  const Dims& q = node.dims(kQuery);
  const int64_t heads = node.op.get_int("num_heads");
  const Dim depth = divide_evenly(q[2], heads, "for num_heads, the query's last axis");
  const bool is_split = node.rank(kKey) > 3;
  const Dim& fresh = node.dims(kKey)[is_split ? 2 : 1];
  const Dim width =
      divide_evenly(node.dims(kValue).back(), is_split ? 1 : heads, "for num_heads, the value's last axis");
  expect_dims(node, kKey, "the key", is_split ? Dims{q[0], heads, fresh, depth} : Dims{q[0], fresh, q[2]});
  expect_dims(node, kValue, "the value", is_split ? Dims{q[0], heads, fresh, width} : Dims{q[0], fresh, width * heads});
  expect_dims(node, kBias, "the bias", {q[2] * 2 + width * heads});
  require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value must be given together");
  for (const size_t i : {kPastKey, kPastValue}) expect_dtype(node, i, "the past", {node.dtype(kQuery)});
  expect_dims(node, kPastKey, "past_key", {q[0], heads, Dim::unknown(), depth});
  const Dim past = node.has_input(kPastKey) ? node.dims(kPastKey)[2] : 0;
  expect_dims(node, kPastValue, "past_value", {q[0], heads, past, width});
  check_masks(node, kKeyMask, {q[0], heads, q[1], past + fresh});
  node.set_dims(0, {q[0], q[1], width * heads});
  node.set_dims(1, {q[0], heads, past + fresh, depth});
  node.set_dims(2, {q[0], heads, past + fresh, width});
}

void multi_head_attention(Call& call) {
  std::array qkv{call.input(kQuery), call.input(kKey), call.input(kValue)};
  for (int64_t i = 0; i < 3 && call.has_input(kBias); ++i) {
    // Keys and values that come split into heads are from a cache, and have their bias already.
    if (qkv[i].rank() == 4) continue;
    qkv[i] = standard("Add", {qkv[i], copy_part(call.input(kBias), 0, i * qkv[0].shape()[2], qkv[i].shape()[2])});
  }
  std::array<Tensor, 2> past;
  if (call.has_input(kPastKey)) past = {call.input(kPastKey), call.input(kPastValue)};
  const std::array<Tensor, 2> present = attend(call, qkv, call.optional_input(kKeyMask), past);
  for (size_t i = 1; i < call.output_count(); ++i) copy_all(present[i - 1], call.output(i));
}

}  // namespace

void register_multi_head_attention(OpRegistry& ops) {
  ops.add("Attention", {.domain = kContribDomain,
                        .inputs = {2, 7},
                        .outputs = {1, 2},
                        .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer "
                                      "qkv_hidden_sizes rotary_embedding_dim scale unidirectional",
                        .shapes = projecting_shapes,
                        .compute = projecting_attention,
                        .widen = true});
  ops.add("QAttention",
          {.domain = kContribDomain,
           .inputs = {5, 9},
           .outputs = {1, 2},
           .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
           .types = quantized_types,
           .shapes = projecting_shapes,
           .compute = projecting_attention,
           .widen = true});
  ops.add("MultiHeadAttention", {.domain = kContribDomain,
                                 .inputs = {1, 8},
                                 .outputs = {1, 3},
                                 .attributes = "mask_filter_value num_heads scale unidirectional",
                                 .shapes = multi_head_shapes,
                                 .compute = multi_head_attention,
                                 .widen = true});
}

}  // namespace tenspeed
