// Attention and QAttention, which project their input themselves, and MultiHeadAttention, which is given the
// projections.

#include <array>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/elements.h"
#include "ops/support/rules.h"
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
    const Dim& size = node.dims(mask)[0];
    require(!differ(size, scores[0]) || !differ(size, scores[0] * 2) || !differ(size, scores[0] * 3 + 2),
            "a mask of positions must have b, 2 b or 3 b + 2 elements for a batch of {}, got {}", scores[0], size);
  } else if (node.rank(mask) == 4) {
    const Dim side = max(node.dims(mask)[3], max(scores[2], scores[3]));
    expect_dims(node, mask, "the mask", {scores[0], 1, side, side});
  } else if (node.rank(mask) == 2) {
    expect_broadcasts_to(node, mask, "the mask", {scores[0], scores[3]});
  } else {
    expect_dims(node, mask, "the mask", {scores[0], scores[2], scores[3]});
  }
}

/// What a mask adds to the scores. One of rank 1 lists each sample's end, then perhaps each sample's start, or offsets
/// that repeat the ends. One of rank 4 has a row and a column for every position that there could be.
Tensor mask_penalties(Tensor mask, const Shape& scores, float penalty) {
  if (mask.rank() == 4) {
    const Tensor rows = copy_part(mask, 2, std::max<int64_t>(scores[3] - scores[2], 0), scores[2]);
    mask = copy_part(rows, 3, 0, scores[3]).reshaped({scores[0], scores[2], scores[3]});
  }
  const int64_t batch = scores[0];
  const int64_t queries = mask.rank() == 3 ? scores[2] : 1;
  const Strides strides = mask.rank() == 2
                              ? broadcast_strides(mask.shape(), dense_strides(mask.shape()), {batch, scores[3]})
                              : Strides{scores[3], 1};
  const int32_t* values = mask.data<int32_t>();
  const auto is_seen = [&](int64_t row, int64_t key) {
    if (mask.rank() > 1) return values[row * strides[0] + key * strides[1]] > 0;
    return key < values[row] && (mask.size() != 2 * batch || key >= values[batch + row]);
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

/// How many tokens a cache holds. With an input that says so, it is a buffer with room for the `fresh` ones too.
Dim cached_tokens(const Inference& node, const Dim& capacity, size_t length, const Dim& fresh) {
  if (!node.has_input(length)) return capacity;
  expect_dtype(node, length, "past_sequence_length", {DType::Int32});
  const Dim cached = scalar_of(node, length, "past_sequence_length");
  require_sizes({cached}, "past_sequence_length");
  require(!differ(max(cached + fresh, capacity), capacity), "a cache of {} has no room for {} tokens after {}",
          capacity, fresh, cached);
  return cached;
}

/// The part of a cache of [batch, heads, capacity, size] that is in use.
Tensor used_part(const Tensor& cache, const Tensor* length) {
  return length != nullptr ? copy_part(cache, 2, 0, int_at(*length)) : cache;
}

/// `past` with `fresh` after the part that is in use.
Tensor extended(const Tensor& past, const Tensor* length, const Tensor& fresh) {
  if (past.rank() != 4) return fresh;
  if (length == nullptr) return standard("Concat", {past, fresh}, {{"axis", int64_t{2}}});
  Tensor present = past.clone();
  place_part(fresh, present, 2, int_at(*length));
  return present;
}

constexpr size_t kScoresOutput = 3;

/// Writes output 0, and the scores if they are asked for. All operands are split into heads.
void attend(Call& call, const std::array<Tensor, 3>& qkv, const Tensor* mask, const std::array<Tensor, 2>& past) {
  Shape scores = qkv[0].shape();
  scores[3] = qkv[1].shape()[2] + (past[0].rank() == 4 ? past[0].shape()[2] : 0);
  Tensor bias = Tensor::zeros(DType::Float32, {1});
  if (mask != nullptr) bias = mask_penalties(*mask, scores, call.op.get_float("mask_filter_value", -10000));
  bias = add_optional(convert(bias, qkv[0].dtype()), call.optional_input(score_bias(call.op)));
  AttributeList attributes{{"is_causal", int64_t{call.op.get_bool("unidirectional") && scores[2] > 1}}};
  if (call.op.get_float("scale", 0) != 0) attributes.emplace_back("scale", call.op.get_float("scale"));
  attributes.emplace_back("qk_matmul_output_mode", int64_t{2});
  const bool reports_scores = call.output_count() > kScoresOutput;
  const std::vector<Value> results =
      run_standard("Attention", {qkv[0], qkv[1], qkv[2], bias, past[0], past[1]}, attributes, reports_scores ? 4 : 1);
  copy_all(swap_heads_and_tokens(results[0].tensor()), call.output());
  if (reports_scores) copy_all(results[kScoresOutput].tensor(), call.output(kScoresOutput));
}

/// Rotary positions as in GPT-NeoX: the two halves of the first `size` elements of each head turn together.
Tensor rotated(const Tensor& x, int64_t first_position, int64_t size) {
  const int64_t pairs = (size > 0 ? size : x.shape()[3]) / 2;
  Tensor angles(DType::Float64, {1, x.shape()[2], pairs});
  for (int64_t i = 0; i < angles.size(); ++i) {
    const int64_t position = first_position + i / pairs;
    const double share = static_cast<double>(i % pairs) / static_cast<double>(pairs);
    angles.data<double>()[i] = static_cast<double>(position) * std::pow(10000.0, -share);
  }
  const auto table = [&](std::string_view function) { return convert(standard(function, {angles}), x.dtype()); };
  return standard("RotaryEmbedding", {x, table("Cos"), table("Sin")}, {{"rotary_embedding_dim", size}});
}

enum ProjectingInput : uint8_t { kInput, kWeights, kProjectionBias };
constexpr QuantizedInput kQuantizedInput{kInput, 3, 6};
constexpr QuantizedInput kQuantizedWeights{kWeights, 4, 7};

size_t mask_index(const Operation& op) { return is_quantized(op) ? 5 : 3; }
size_t packed_past(const Operation& op) { return is_quantized(op) ? 8 : 4; }
size_t packed_length(const Operation& op) {
  return !is_quantized(op) && op.get_bool("past_present_share_buffer") ? 6 : Arity::kAny;
}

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
  const size_t past = packed_past(node.op);
  const size_t length = packed_length(node.op);
  const bool shares_buffer = node.op.get_bool("past_present_share_buffer");
  require(!shares_buffer || (node.has_input(past) && node.has_input(length)),
          "past_present_share_buffer needs past and past_sequence_length");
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
  const Dim capacity = node.has_input(past) ? node.dims(past)[3] : 0;
  const Dim keys = cached_tokens(node, capacity, length, x[1]) + x[1];
  const int64_t turned = node.op.get_int("rotary_embedding_dim", 0);
  require(turned >= 0 && !differ(max(depth, turned), depth), "rotary_embedding_dim must be between 0 and {}, got {}",
          depth, turned);
  check_masks(node, mask_index(node.op), {x[0], heads, x[1], keys});
  node.set_dims(0, {x[0], x[1], widths[2]});
  node.set_dims(1, {2, x[0], heads, shares_buffer ? capacity : keys, depth});
}

void projecting_attention(Call& call) {
  const Tensor product = is_quantized(call.op) ? scaled_product(read_quantized(call, kQuantizedInput),
                                                                read_quantized(call, kQuantizedWeights))
                                               : standard("MatMul", {call.input(kInput), call.input(kWeights)});
  const Tensor all = add_optional(product, call.optional_input(kProjectionBias));
  const Dims widths = projection_widths(call.op, all.shape()[2]);
  std::array<Tensor, 3> qkv;
  for (int64_t i = 0; i < 3; ++i) {
    qkv[i] = split_heads(copy_part(all, 2, i * widths[0].value(), widths[i].value()), call.op.get_int("num_heads"));
  }
  const Tensor* length = call.optional_input(packed_length(call.op));
  std::array<Tensor, 2> buffers;
  std::array<Tensor, 2> past;
  for (int64_t i = 0; i < 2 && call.has_input(packed_past(call.op)); ++i) {
    buffers[i] = standard("Gather", {call.input(packed_past(call.op)), Tensor::scalar(i)});
    past[i] = used_part(buffers[i], length);
  }
  for (int64_t i = 0; i < 2 && call.op.get_bool("do_rotary"); ++i) {
    qkv[i] = rotated(qkv[i], past[0].rank() == 4 ? past[0].shape()[2] : 0, call.op.get_int("rotary_embedding_dim", 0));
  }
  attend(call, qkv, call.optional_input(mask_index(call.op)), past);
  for (int64_t i = 0; i < 2 && call.output_count() > 1; ++i) {
    const Tensor present = extended(buffers[i], length, qkv[i + 1]);
    copy_run(present, 0, call.output(1), i * present.size(), present.size());
  }
}

enum Input : uint8_t { kQuery, kKey, kValue, kBias, kKeyMask, kPastKey = 6, kPastValue, kPastLength, kBeams };

/// Q, K or V as [batch, heads, tokens, size]. One that is omitted is packed into the last that is given, which is then
/// [batch, tokens, heads, parts, size].
Dims operand_dims(const Inference& node, size_t operand) {
  const int64_t heads = node.op.get_int("num_heads");
  const size_t last = node.has_input(kValue) ? kValue : node.has_input(kKey) ? kKey : kQuery;
  if (last != kValue && operand >= last) {
    const Dim any = Dim::unknown();
    expect_dims(node, last, "a packed input", {any, any, heads, static_cast<int64_t>(3 - last), any});
    const Dims& packed = node.dims(last);
    return {packed[0], heads, packed[1], packed[4]};
  }
  const Dims& x = node.dims(operand);
  if (x.size() == 4 && operand != kQuery) return x;
  expect_rank(node, operand, "the query, key or value", 3);
  return {x[0], heads, x[1], divide_evenly(x[2], heads, "for num_heads, the last axis")};
}

void multi_head_shapes(Inference& node) {
  expect_same_floats(node, kBias);
  const Dims q = operand_dims(node, kQuery);
  const Dims k = operand_dims(node, kKey);
  const Dims v = operand_dims(node, kValue);
  require(!differ(q[0], k[0]) && !differ(q[1], k[1]) && !differ(q[3], k[3]),
          "the query and the key may differ only in their tokens, got {} and {} by head", q, k);
  require(!differ(k[0], v[0]) && !differ(k[1], v[1]) && !differ(k[2], v[2]),
          "the key and the value may differ only in head size, got {} and {} by head", k, v);
  expect_dims(node, kBias, "the bias", {q[1] * (q[3] * 2 + v[3])});
  require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value must be given together");
  for (const size_t i : {kPastKey, kPastValue}) expect_dtype(node, i, "the past", {node.dtype(kQuery)});
  expect_dims(node, kPastKey, "past_key", {q[0], q[1], Dim::unknown(), q[3]});
  const Dim capacity = node.has_input(kPastKey) ? node.dims(kPastKey)[2] : 0;
  expect_dims(node, kPastValue, "past_value", {q[0], q[1], capacity, v[3]});
  const bool shares_buffer = node.has_input(kPastKey) && node.has_input(kPastLength);
  const Dim keys = (shares_buffer ? cached_tokens(node, capacity, kPastLength, k[2]) : capacity) + k[2];
  if (shares_buffer && node.has_input(kBeams)) {
    expect_dtype(node, kBeams, "cache_indirection", {DType::Int32});
    expect_dims(node, kBeams, "cache_indirection", {Dim::unknown(), Dim::unknown(), capacity});
    const Dims& beams = node.dims(kBeams);
    require(!differ(beams[0] * beams[1], q[0]), "cache_indirection must have {} beams in all, got {}", q[0], beams);
  }
  check_masks(node, kKeyMask, {q[0], q[1], q[2], keys});
  node.set_dims(0, {q[0], q[2], q[1] * v[3]});
  node.set_dims(1, {q[0], q[1], shares_buffer ? capacity : keys, q[3]});
  node.set_dims(2, {q[0], q[1], shares_buffer ? capacity : keys, v[3]});
  node.set_dims(kScoresOutput, {q[0], q[1], q[2], keys});
}

/// Q, K and V with their bias, split into heads.
std::array<Tensor, 3> operands_of(const Call& call) {
  const int64_t heads = call.op.get_int("num_heads");
  std::array<Tensor, 3> qkv;
  for (int64_t i = 0, given = 0; i < 3; ++i) {
    if (call.has_input(i)) given = i;
    Tensor x = call.input(given);
    if (const Shape shape = x.shape(); shape.size() == 5) {
      x = copy_part(x, 3, i - given, 1).reshaped({shape[0], shape[1], heads * shape[4]});
    }
    // Keys and values that come split into heads are from a cache, and have their bias already.
    if (x.rank() == 3 && call.has_input(kBias)) {
      const int64_t first = i > 0 ? i * heads * qkv[0].shape()[3] : 0;
      x = standard("Add", {x, copy_part(call.input(kBias), 0, first, x.shape()[2])});
    }
    qkv[i] = split_heads(x, heads);
  }
  return qkv;
}

/// In a beam search, each cached token of a sample lies in the cache of the beam that `beams` names.
Tensor follow_beams(const Tensor& cache, const Tensor& beams) {
  const Shape& shape = cache.shape();
  const int64_t width = beams.shape()[1];
  Tensor followed(cache.dtype(), shape);
  for (int64_t row = 0; row * shape[3] < cache.size(); ++row) {
    const int64_t sample = row / shape[2] / shape[1];
    const int64_t beam = int_at(beams, sample * beams.shape()[2] + row % shape[2]);
    require(beam >= 0 && beam < width, "cache_indirection must be between 0 and {}, got {}", width - 1, beam);
    const int64_t source = row + (beam - sample % width) * shape[1] * shape[2];
    copy_run(cache, source * shape[3], followed, row * shape[3], shape[3]);
  }
  return followed;
}

void multi_head_attention(Call& call) {
  const std::array<Tensor, 3> qkv = operands_of(call);
  const Tensor* length = call.optional_input(kPastLength);
  std::array<Tensor, 2> buffers;
  std::array<Tensor, 2> past;
  for (size_t i = 0; i < 2 && call.has_input(kPastKey); ++i) {
    buffers[i] = call.input(kPastKey + i);
    past[i] = used_part(buffers[i], length);
    if (length != nullptr && call.has_input(kBeams)) past[i] = follow_beams(past[i], call.input(kBeams));
  }
  attend(call, qkv, call.optional_input(kKeyMask), past);
  for (size_t i = 1; i < 3 && i < call.output_count(); ++i) {
    copy_all(extended(buffers[i - 1], length, qkv[i]), call.output(i));
  }
}

}  // namespace

void register_multi_head_attention(OpRegistry& ops) {
  ops.add("Attention", {.domain = kContribDomain,
                        .inputs = {2, 7},
                        .outputs = {1, 2},
                        .attributes = "do_rotary mask_filter_value num_heads past_present_share_buffer "
                                      "qkv_hidden_sizes rotary_embedding_dim scale unidirectional",
                        .shape_inputs = {6},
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
                                 .inputs = {1, 10},
                                 .outputs = {1, 4},
                                 .attributes = "mask_filter_value num_heads scale unidirectional",
                                 .shape_inputs = {kPastLength},
                                 .shapes = multi_head_shapes,
                                 .compute = multi_head_attention,
                                 .widen = true});
}

}  // namespace tenspeed
