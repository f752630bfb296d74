// A decoder's attention, with its cache and its rotary positions.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/elements.h"
#include "ops/support/grouped_attention_inputs.h"
#include "ops/support/matrix_product.h"
#include "ops/support/quantized_cache.h"
#include "ops/support/rotation.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

using namespace grouped_attention;

constexpr size_t kScoresOutput = 3;
enum class ReportedScores : uint8_t { None, BeforeSoftmax, AfterSoftmax };

bool is_quantized(const Operation& op) {
  const auto has_scales = [&](std::string_view name) {
    return choice_index(op, name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}) != 0;
  };
  require(has_scales("k_quant_type") == has_scales("v_quant_type"), "both caches or neither must be quantized");
  return has_scales("k_quant_type");
}

void attention_types(Inference& node) {
  for (const size_t i : {1, 2}) node.set_dtype(i, node.dtype(node.has_input(kPastKey) ? kPastKey : kQuery));
}

/// The size of the caches' last axis.
Dim checked_cache_depth(const Inference& node, const Dim& shared_heads, const Dim& depth) {
  require_same_dtype(node, kPastKey, node.has_input(kPastKey) ? kPastValue : kPastKey);
  if (!is_quantized(node.op)) {
    expect_dtype(node, kPastKey, "past_key", {node.dtype(kQuery)});
    return depth;
  }
  const int64_t bits = node.op.get_int("kv_cache_bit_width", 8);
  require(bits == 4 || bits == 8, "kv_cache_bit_width must be 4 or 8, got {}", bits);
  require(node.has_input(kPastKey), "a quantized cache needs past_key and past_value");
  if (bits == 4) expect_dtype(node, kPastKey, "a 4-bit cache", {DType::UInt8});
  if (bits == 8) expect_dtype(node, kPastKey, "an 8-bit cache", {DType::Int8, DType::Float8E4M3FN});
  for (const size_t i : {kKeyScale, kValueScale}) {
    expect_dtype(node, i, "k_scale and v_scale", {DType::Float32});
    const Dim count = product(node.dims(i));
    require(!differ(count, 1) || !differ(count, shared_heads * depth), "a cache must have 1 or {} scales, got {}",
            shared_heads * depth, node.dims(i));
  }
  return divide_evenly(depth, 8 / bits, "for a 4-bit cache, the head size");
}

void attention_shapes(Inference& node) {
  expect_dtype(node, kQuery, "the query", {DType::Float32, DType::Float16, DType::BFloat16});
  require_same_dtype(node, kQuery, kValue);
  expect_rank(node, kQuery, "the query", 3);
  const Dims& q = node.dims(kQuery);
  const Dim heads = node.op.get_int("num_heads");
  const Dim shared_heads = node.op.get_int("kv_num_heads");
  require(heads.value() > 0, "num_heads must be positive, got {}", heads);
  divide_evenly(heads, shared_heads, "for kv_num_heads, num_heads");
  require(node.has_input(kKey) == node.has_input(kValue), "key and value must be given together");
  const Dim depth =
      divide_evenly(q[2], node.has_input(kKey) ? heads : heads + shared_heads * 2, "for the heads, the last axis");
  for (const size_t i : {kKey, kValue}) expect_dims(node, i, "key and value", {q[0], q[1], shared_heads * depth});

  require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value must be given together");
  const Dim cache_depth = checked_cache_depth(node, shared_heads, depth);
  expect_dims(node, kPastKey, "past_key", {q[0], shared_heads, Dim::unknown(), cache_depth});
  const Dim past = node.has_input(kPastKey) ? node.dims(kPastKey)[2] : 0;
  expect_dims(node, kPastValue, "past_value", {q[0], shared_heads, past, cache_depth});
  for (const size_t i : {kLastPositions, kTotalLength}) expect_dtype(node, i, "a sequence length", {DType::Int32});
  require(!differ(product(node.dims(kLastPositions)), q[0]), "seqlens_k must have {} elements, got {}", q[0],
          node.dims(kLastPositions));
  const Dim total = scalar_of(node, kTotalLength, "total_sequence_length");
  require_sizes({total}, "total_sequence_length");

  if (node.op.get_bool("do_rotary")) check_rotation_tables(node, kCos, kSin, depth);
  expect_dtype(node, kPositions, "position_ids", {DType::Int64});
  expect_dims(node, kPositions, "position_ids", {q[0], q[1]});
  for (const size_t i : {kScoreBias, kSinks}) expect_dtype(node, i, "attention_bias and head_sink", {node.dtype(0)});
  expect_dims(node, kScoreBias, "attention_bias", {Dim::unknown(), Dim::unknown(), q[1], total});
  expect_broadcasts_to(node, kScoreBias, "attention_bias", {q[0], heads, q[1], total});
  expect_dims(node, kSinks, "head_sink", {heads});
  require(node.has_input(kQueryNorm) == node.has_input(kKeyNorm),
          "q_norm_weight and k_norm_weight must be given together");
  for (const size_t i : {kQueryNorm, kKeyNorm}) {
    expect_dtype(node, i, "a norm's weight", {node.dtype(0)});
    expect_dims(node, i, "a norm's weight", {depth});
  }
  expect_dtype(node, kQueryLengths, "query_seqlens", {DType::Int32});
  expect_dims(node, kQueryLengths, "query_seqlens", {q[0]});
  const int64_t reported = node.op.get_int("qk_output", 0);
  require(node.output_count() <= kScoresOutput || reported == 1 || reported == 2,
          "for output_qk, qk_output must be 1 or 2, got {}", reported);
  const int64_t window = node.op.get_int("local_window_size", -1);
  require(window == -1 || (window > 0 && node.op.get_bool("causal", true)),
          "local_window_size must be -1, or positive in causal attention, got {}", window);
  const bool slides = node.op.get_bool("sliding_window_cache");
  require(!slides || (window > 0 && !differ(max(past, window), past)),
          "a sliding cache must hold local_window_size tokens, which must be positive; got {} for {}", past, window);

  node.set_dims(0, {q[0], q[1], heads * depth});
  // A past that is long enough is a buffer with room for the new tokens.
  for (const size_t i : {1, 2}) node.set_dims(i, {q[0], shared_heads, slides ? past : max(past, total), cache_depth});
  node.set_dims(kScoresOutput, {q[0], heads, q[1], total});
}

/// `sink` is a score that takes its share of the probability and has no value.
void to_probabilities(std::span<float> row, float sink) {
  float largest = sink;
  for (const float score : row) largest = std::max(largest, score);
  double sum = std::exp(sink - largest);
  for (float& score : row) sum += score = std::exp(score - largest);
  for (float& score : row) score = static_cast<float>(score / sum);
}

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Call& call)
      : call_(call),
        batch_(call.output().shape()[0]),
        tokens_(call.output().shape()[1]),
        heads_(call.op.get_int("num_heads")),
        shared_heads_(call.op.get_int("kv_num_heads")),
        depth_(call.output().shape()[2] / heads_),
        past_(call.has_input(kPastKey) ? call.input(kPastKey).shape()[2] : 0),
        total_(int_at(call.input(kTotalLength))),
        window_(call.op.get_int("local_window_size", -1)),
        slides_(call.op.get_bool("sliding_window_cache")),
        capacity_(slides_ ? past_ + tokens_ : std::max(past_, total_)) {}

  void run() {
    const std::array<Tensor, 3> qkv = projections();
    const Tensor keys = extend_cache(qkv[kKey], kPastKey, 1);
    const Tensor values = extend_cache(qkv[kValue], kPastValue, 2);
    fill_all(call_.output());
    if (Tensor* scores = call_.optional_output(kScoresOutput)) fill_all(*scores);
    for (int64_t i = 0; i < batch_ * heads_ && tokens_ > 0; ++i) {
      const int64_t cache = i / (heads_ / shared_heads_) * capacity_ * depth_;
      attend(i / heads_, i % heads_, qkv[kQuery], keys.data<float>() + cache, values.data<float>() + cache);
    }
  }

 private:
  /// The tokens of a sample's query that are not said to be padding.
  int64_t fresh_in(int64_t sample) const {
    if (!call_.has_input(kQueryLengths)) return tokens_;
    const int64_t count = int_at(call_.input(kQueryLengths), sample);
    require(count >= 0 && count <= tokens_, "query_seqlens must be between 0 and {}, got {}", tokens_, count);
    return count;
  }

  /// The tokens that a sample has after this step. With fewer than the query, the rest of that is padding.
  int64_t length_of(int64_t sample) const {
    const int64_t length = int_at(call_.input(kLastPositions), sample) + 1;
    const int64_t most = slides_ ? total_ : std::min(total_, past_ + fresh_in(sample));
    require(length >= 0 && length <= most, "seqlens_k must be below {}, and -1 or more, got {}", most, length - 1);
    return length;
  }

  int64_t cached_in(int64_t sample) const { return std::max<int64_t>(length_of(sample) - fresh_in(sample), 0); }

  /// The tokens that have left a cache that has seen `length`. A full one drops all that the next window will not need.
  int64_t evicted_at(int64_t length) const {
    return slides_ && length > past_ ? round_up(length - past_, past_ - window_ + 1) : 0;
  }

  Tensor positions() const {
    if (const Tensor* given = call_.optional_input(kPositions)) {
      const bool is_prompt = tokens_ == total_ && !call_.has_input(kQueryLengths);
      return is_prompt ? consecutive_positions(int_at(*given), tokens_) : *given;
    }
    Tensor all(DType::Int64, {batch_, tokens_});
    for (int64_t i = 0; i < all.size(); ++i) {
      all.data<int64_t>()[i] = i % tokens_ < fresh_in(i / tokens_) ? cached_in(i / tokens_) + i % tokens_ : 0;
    }
    return all;
  }

  /// Each head by its root mean square.
  Tensor normalized(const Tensor& x, int64_t heads, size_t weight) const {
    const float epsilon = call_.op.get_float(weight == kQueryNorm ? "q_norm_epsilon" : "k_norm_epsilon",
                                             call_.op.get_float("qk_norm_epsilon", 1e-6F));
    const Tensor split = x.reshaped({batch_, tokens_, heads, depth_});
    return standard("RMSNormalization", {split, call_.input(weight)}, {{"epsilon", epsilon}}).reshaped(x.shape());
  }

  std::array<Tensor, 3> projections() const {
    std::array<Tensor, 3> qkv;
    for (int64_t i = 0, first = 0; i < 3; ++i) {
      const int64_t heads = i == kQuery ? heads_ : shared_heads_;
      qkv[i] = call_.has_input(kKey) ? call_.input(i) : copy_part(call_.input(kQuery), 2, first, heads * depth_);
      first += heads * depth_;
      if (i != kValue && call_.has_input(kQueryNorm)) qkv[i] = normalized(qkv[i], heads, kQueryNorm + i);
      if (i == kValue || !call_.op.get_bool("do_rotary")) continue;
      qkv[i] = rotate(qkv[i], call_.input(kCos), call_.input(kSin), positions(), heads,
                      call_.op.get_bool("rotary_interleaved"));
    }
    return qkv;
  }

  /// `past` and then `fresh`, all float32.
  void append(const Tensor& past, const Tensor& fresh, Tensor& cache) const {
    fill_all(cache);
    for (int64_t i = 0; i < batch_ * shared_heads_; ++i) {
      const int64_t sample = i / shared_heads_;
      const int64_t cached = cached_in(sample) - evicted_at(cached_in(sample));
      if (cached > 0) copy_run(past, i * past_ * depth_, cache, i * capacity_ * depth_, cached * depth_);
      for (int64_t token = 0; token < std::min(fresh_in(sample), capacity_ - cached); ++token) {
        copy_run(fresh, ((sample * tokens_ + token) * shared_heads_ + i % shared_heads_) * depth_, cache,
                 (i * capacity_ + cached + token) * depth_, depth_);
      }
    }
  }

  /// Leaves out the tokens that this step evicts.
  void write_present(const Tensor& cache, Tensor& present) const {
    if (!slides_) return copy_all(cache, present);
    const int64_t width = present.shape()[3];
    fill_all(present);
    for (int64_t i = 0; i < batch_ * shared_heads_; ++i) {
      const int64_t length = length_of(i / shared_heads_);
      const int64_t first = evicted_at(length) - evicted_at(cached_in(i / shared_heads_));
      copy_run(cache, (i * capacity_ + first) * width, present, i * past_ * width,
               (length - evicted_at(length)) * width);
    }
  }

  /// Writes the present keys or values, and returns those to attend to.
  Tensor extend_cache(const Tensor& fresh, size_t past, size_t output) {
    Tensor* present = call_.optional_output(output);
    const bool is_in_output = present != nullptr && !slides_ && !is_quantized(call_.op);
    Tensor cache = is_in_output ? *present : Tensor(DType::Float32, {batch_, shared_heads_, capacity_, depth_});
    if (!is_quantized(call_.op)) {
      append(call_.has_input(past) ? call_.input(past) : Tensor(), fresh, cache);
      if (present != nullptr && !is_in_output) write_present(cache, *present);
      return cache;
    }
    const QuantizedCache format{call_.input(past).dtype(), call_.input(past == kPastKey ? kKeyScale : kValueScale)};
    append(format.decode(call_.input(past)), fresh, cache);
    const Tensor stored = format.encode(cache);
    if (present != nullptr) write_present(stored, *present);
    return format.decode(stored);
  }

  float sink_of(int64_t head) const {
    if (call_.has_input(kSinks)) return call_.input(kSinks).data<float>()[head];
    return call_.op.get_int("smooth_softmax", 0) == 1 ? 0 : -std::numeric_limits<float>::infinity();
  }

  const float* bias_of(int64_t sample, int64_t head) const {
    if (!call_.has_input(kScoreBias)) return nullptr;
    const Shape& shape = call_.input(kScoreBias).shape();
    return call_.input(kScoreBias).data<float>() + (sample % shape[0] * shape[1] + head % shape[1]) * tokens_ * total_;
  }

  void attend(int64_t sample, int64_t head, const Tensor& query, const float* keys, const float* values) {
    const float given_scale = call_.op.get_float("scale", 0);
    const float scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<float>(depth_));
    const float cap = call_.op.get_float("softcap", 0);
    const bool is_causal = call_.op.get_bool("causal", true);
    const int64_t length = length_of(sample);
    const int64_t cached = cached_in(sample);
    const float* bias = bias_of(sample, head);
    const auto reported = static_cast<ReportedScores>(call_.op.get_int("qk_output", 0));
    for (int64_t token = 0; token < fresh_in(sample); ++token) {
      const int64_t end = is_causal ? std::min(cached + token + 1, length) : length;
      const int64_t first = window_ > 0 ? std::max<int64_t>(end - window_, 0) : 0;
      const int64_t skipped = (first - evicted_at(cached)) * depth_;
      const int64_t count = end - first;
      const int64_t at = ((sample * tokens_ + token) * heads_ + head) * depth_;
      scores_.assign(count, 0);
      add_product<float>({1, depth_, count}, {query.data<float>() + at, 0}, {keys + skipped, 1, depth_},
                         {scores_.data(), 0});
      for (float& score : scores_) score = cap > 0 ? cap * std::tanh(score * scale / cap) : score * scale;
      for (int64_t i = 0; i < count && bias != nullptr; ++i) scores_[i] += bias[token * total_ + first + i];
      const auto reached = [&](ReportedScores stage) {
        if (stage != reported || call_.output_count() <= kScoresOutput) return;
        const int64_t row = (sample * heads_ + head) * tokens_ + token;
        std::ranges::copy(scores_, call_.output(kScoresOutput).data<float>() + row * total_ + first);
      };
      reached(ReportedScores::BeforeSoftmax);
      to_probabilities(scores_, sink_of(head));
      reached(ReportedScores::AfterSoftmax);
      add_product<float>({1, count, depth_}, {scores_.data(), 0}, {values + skipped, depth_},
                         {call_.output().data<float>() + at, 0});
    }
  }

  Call& call_;
  int64_t batch_;
  int64_t tokens_;
  int64_t heads_;
  int64_t shared_heads_;
  int64_t depth_;
  int64_t past_;
  int64_t total_;
  int64_t window_;
  bool slides_;
  int64_t capacity_;  // of the cache while it is read; a sliding one is cut back for the output
  std::vector<float> scores_;
};

}  // namespace

void register_group_query_attention(OpRegistry& ops) {
  ops.add("GroupQueryAttention",
          {.domain = kContribDomain,
           .inputs = {1, 17},
           .outputs = {1, 4},
           .attributes = "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
                         "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
                         "scale sliding_window_cache smooth_softmax softcap v_quant_type",
           .shape_inputs = {kTotalLength},
           .types = attention_types,
           .shapes = attention_shapes,
           .compute = [](Call& call) { GroupQueryAttention(call).run(); },
           .widen = true});
}

}  // namespace tenspeed
