#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"

namespace tenspeed {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths };
enum Output : uint8_t { kResult, kPresentKey, kPresentValue, kScores };
enum class Stage : uint8_t { Scaled, Capped, Masked, Probabilities };

constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// [batch, heads, tokens, head size], which a rank-3 tensor packs as [batch, tokens, heads * head size].
Dims head_dims(const Operation& op, const Dims& dims, std::string_view heads_attribute) {
  if (dims.size() == 4) return dims;
  require(dims.size() == 3, "the input must have rank 3 or 4, got {}", dims);
  const int64_t heads = op.get_int(heads_attribute);
  return {dims[0], heads, dims[1], divide_evenly(dims[2], heads, "for the heads, the last axis")};
}

/// Such a tensor, seen with four axes.
struct Heads {
  Heads(const Operation& op, const Tensor& tensor, std::string_view heads_attribute) {
    for (const Dim& dim : head_dims(op, to_dims(tensor.shape()), heads_attribute)) shape.push_back(dim.value());
    strides = dense_strides(shape);
    if (tensor.rank() == 3) strides = {strides[0], shape[3], shape[1] * shape[3], 1};
  }

  Shape shape;
  Strides strides;
};

void attention_types(Inference& node) { node.set_dtype(kPresentValue, node.dtype(kValue)); }

void attention_shapes(Inference& node) {
  expect_same_floats(node, kKey);
  expect_float(node, kValue, "V");
  expect_rank(node, kKey, "K", node.rank(kQuery));
  expect_rank(node, kValue, "V", node.rank(kQuery));
  const Dims q = head_dims(node.op, node.dims(kQuery), "q_num_heads");
  const Dims k = head_dims(node.op, node.dims(kKey), "kv_num_heads");
  const Dims v = head_dims(node.op, node.dims(kValue), "kv_num_heads");
  require(!differ(q[0], k[0]) && !differ(q[3], k[3]), "Q and K must agree in batch and head size, got {} and {}", q, k);
  require(!differ(k[0], v[0]) && !differ(k[1], v[1]) && !differ(k[2], v[2]),
          "K and V may differ only in head size, got {} and {}", k, v);
  divide_evenly(q[1], k[1], "for the key heads, the query heads");

  require(node.has_input(kPastKey) == node.has_input(kPastValue), "past_key and past_value must be given together");
  require(!node.has_input(kPastKey) || !node.has_input(kLengths), "nonpad_kv_seqlen cannot be given with past_key");
  expect_dtype(node, kPastKey, "past_key", {node.dtype(kKey)});
  expect_dtype(node, kPastValue, "past_value", {node.dtype(kValue)});
  expect_dims(node, kPastKey, "past_key", {k[0], k[1], Dim::unknown(), k[3]});
  const Dim past = node.has_input(kPastKey) ? node.dims(kPastKey)[2] : 0;
  expect_dims(node, kPastValue, "past_value", {v[0], v[1], past, v[3]});
  expect_dtype(node, kLengths, "nonpad_kv_seqlen", {DType::Int64});
  expect_dims(node, kLengths, "nonpad_kv_seqlen", {q[0]});
  const Dim keys = past + k[2];
  if (node.has_input(kMask)) {
    expect_least_rank(node, kMask, "attn_mask", 1);
    const Dim& covered = node.dims(kMask).back();
    expect_broadcasts_to(node, kMask, "attn_mask", {q[0], q[1], q[2], covered == 1 ? keys : min(covered, keys)});
  }
  const int64_t mode = node.op.get_int("qk_matmul_output_mode", 0);
  require(mode >= 0 && mode <= 3, "qk_matmul_output_mode must be between 0 and 3, got {}", mode);
  for (const std::string_view side : {"left_window_size", "right_window_size"}) {
    require(node.op.get_int(side, -1) >= -1, "{} must be -1 or more, got {}", side, node.op.get_int(side, -1));
  }

  node.set_dims(kResult, node.rank(kQuery) == 4 ? Dims{q[0], q[1], q[2], v[3]} : Dims{q[0], q[2], q[1] * v[3]});
  node.set_dims(kPresentKey, {k[0], k[1], keys, k[3]});
  node.set_dims(kPresentValue, {v[0], v[1], keys, v[3]});
  node.set_dims(kScores, {q[0], q[1], q[2], keys});
}

/// The past keys or values followed by the new ones, which goes to `output` too, in float64.
Tensor extend_cache(Call& call, size_t fresh, size_t past, size_t output) {
  const Heads heads(call.op, call.input(fresh), "kv_num_heads");
  const int64_t past_length = call.has_input(past) ? call.input(past).shape()[2] : 0;
  Shape shape = heads.shape;
  shape[2] += past_length;
  Tensor cache = output < call.output_count() ? call.output(output) : Tensor(call.input(fresh).dtype(), shape);
  const Strides strides = dense_strides(shape);
  if (const Tensor* old = call.optional_input(past))
    copy_view(old->shape(), *old, {dense_strides(old->shape())}, cache, {strides});
  copy_view(heads.shape, call.input(fresh), {heads.strides}, cache, {strides, past_length * shape[3]});
  return convert(cache, DType::Float64);
}

/// What is added to each score: the mask, or minus infinity where the query may not see the key.
class ScoreBias {
 public:
  ScoreBias(const Call& call, const Shape& scores)
      : lengths_(call.optional_input(kLengths)),
        past_(call.has_input(kPastKey) ? call.input(kPastKey).shape()[2] : 0),
        queries_(scores[2]),
        keys_(scores[3]),
        covered_(keys_),
        left_(call.op.get_int("left_window_size", -1)),
        right_(call.op.get_bool("is_causal") ? 0 : call.op.get_int("right_window_size", -1)) {
    if (!call.has_input(kMask)) return;
    const Tensor& mask = call.input(kMask);
    mask_ = convert(mask, DType::Float64);
    if (mask.dtype() == DType::Bool) {
      for (double& value : mask_.span<double>()) value = value != 0 ? 0 : kHidden;
    }
    // From opset 24, a last axis that is too short is padded, not broadcast.
    if (call.op.opset >= 24 || mask.shape().back() != 1) covered_ = mask.shape().back();
    strides_ = broadcast_strides(mask.shape(), dense_strides(mask.shape()), {scores[0], scores[1], queries_, covered_});
  }

  void add_to(std::span<double> row, int64_t sample, int64_t head, int64_t query) const {
    const int64_t length = lengths_ != nullptr ? int_at(*lengths_, sample) : keys_;
    require(length >= 0 && length <= keys_, "nonpad_kv_seqlen must be between 0 and {}, got {}", keys_, length);
    const int64_t position = query + (lengths_ != nullptr ? length - queries_ : past_);
    const double* mask = mask_.data<double>() + offset_of({sample, head, query}, strides_);
    for (int64_t key = 0; key < keys_; ++key) {
      const bool in_window = (left_ < 0 || position - key <= left_) && (right_ < 0 || key - position <= right_);
      const double bias = in_window && key < std::min(length, covered_) ? mask[key * strides_[3]] : kHidden;
      row[key] = bias == kHidden ? kHidden : row[key] + bias;
    }
  }

 private:
  const Tensor* lengths_;
  int64_t past_;
  int64_t queries_;
  int64_t keys_;
  int64_t covered_;
  int64_t left_;
  int64_t right_;
  Tensor mask_ = Tensor::scalar(0.0);
  Strides strides_ = {0, 0, 0, 0};
};

/// A row that is wholly hidden becomes zeros.
void to_probabilities(std::span<double> row) {
  double largest = std::numeric_limits<double>::lowest();
  for (const double score : row) largest = std::max(largest, score);
  double sum = 0;
  for (double& score : row) sum += score = std::exp(score - largest);
  for (double& score : row) score /= sum != 0 ? sum : 1;
}

void attention(Call& call) {
  const Tensor query = convert(call.input(kQuery), DType::Float64);
  const Tensor key = extend_cache(call, kKey, kPastKey, kPresentKey);
  const Tensor value = extend_cache(call, kValue, kPastValue, kPresentValue);
  Tensor result = Tensor::zeros(DType::Float64, call.output().shape());
  const Heads q(call.op, query, "q_num_heads");
  const Heads y(call.op, result, "q_num_heads");
  const int64_t heads = q.shape[1];
  const int64_t queries = q.shape[2];
  const int64_t keys = key.shape()[2];
  const int64_t depth = q.shape[3];
  const int64_t width = value.shape()[3];
  const Shape all_scores{q.shape[0], heads, queries, keys};
  const ScoreBias bias(call, all_scores);
  const double scale = call.op.has("scale") ? call.op.get_float("scale") : 1 / std::sqrt(static_cast<double>(depth));
  const double cap = call.op.get_float("softcap", 0);
  const auto reported_stage = static_cast<Stage>(call.op.get_int("qk_matmul_output_mode", 0));
  Tensor reported(DType::Float64, call.output_count() > kScores ? all_scores : Shape{0});

  for (int64_t i = 0; i * queries * keys < element_count(all_scores); ++i) {
    const Shape place{i / heads, i % heads};
    const int64_t shared_head = i / (heads / key.shape()[1]);
    Tensor scores = Tensor::zeros(DType::Float64, {queries, keys});
    add_product<double>({queries, depth, keys}, {query.data<double>() + offset_of(place, q.strides), q.strides[2]},
                        {key.data<double>() + shared_head * keys * depth, 1, depth}, {scores.data<double>(), keys});
    for (int64_t token = 0; token < queries; ++token) {
      const std::span<double> row = scores.span<double>().subspan(token * keys, keys);
      const auto reached = [&](Stage stage) {
        if (stage != reported_stage || reported.size() == 0) return;
        std::ranges::copy(row, reported.data<double>() + (i * queries + token) * keys);
      };
      for (double& score : row) score *= scale;
      reached(Stage::Scaled);
      for (double& score : row) score = cap > 0 ? cap * std::tanh(score / cap) : score;
      reached(Stage::Capped);
      bias.add_to(row, place[0], place[1], token);
      reached(Stage::Masked);
      to_probabilities(row);
      reached(Stage::Probabilities);
    }
    add_product<double>({queries, keys, width}, {scores.data<double>(), keys},
                        {value.data<double>() + shared_head * keys * width, width},
                        {result.data<double>() + offset_of(place, y.strides), y.strides[2]});
  }
  convert_into(result, call.output());
  if (reported.size() > 0) convert_into(reported, call.output(kScores));
}

constexpr size_t kPositions = 3;

void rotary_shapes(Inference& node) {
  expect_same_floats(node, 2);
  const Dims x = head_dims(node.op, node.dims(0), "num_heads");
  const int64_t given = node.op.get_int("rotary_embedding_dim", 0);
  require(given >= 0 && !differ(max(x[3], given), x[3]), "rotary_embedding_dim must be between 0 and {}, got {}", x[3],
          given);
  const Dim pairs = divide_evenly(given > 0 ? Dim(given) : x[3], 2, "the rotated size");
  expect_dtype(node, kPositions, "position_ids", {DType::Int64});
  expect_broadcasts_to(node, kPositions, "position_ids", {x[0], x[2]});
  expect_dims(node, 1, "cos_cache",
              node.has_input(kPositions) ? Dims{Dim::unknown(), pairs} : Dims{Dim::unknown(), x[2], pairs});
  if (!node.has_input(kPositions)) expect_broadcasts_to(node, 1, "cos_cache", {x[0], x[2], pairs});
  expect_dims(node, 2, "sin_cache", node.dims(1));
  node.set_dims(0, node.dims(0));
}

/// The row of the caches for one token.
int64_t rotation_row(const Call& call, const Shape& token, const Shape& tokens) {
  const Shape& cache = call.input(1).shape();
  const Tensor* positions = call.optional_input(kPositions);
  if (positions == nullptr) return token[0] % cache[0] * cache[1] + token[1];
  const Shape& shape = positions->shape();
  const int64_t row =
      positions->data<int64_t>()[offset_of(token, broadcast_strides(shape, dense_strides(shape), tokens))];
  require(row >= 0 && row < cache[0], "a position must be between 0 and {}, got {}", cache[0] - 1, row);
  return row;
}

void rotary(Call& call) {
  const Heads heads(call.op, call.input(0), "num_heads");
  const int64_t pairs = call.input(1).shape().back();
  const int64_t step = call.op.get_bool("interleaved") ? 2 : 1;
  const int64_t partner = step == 2 ? 1 : pairs;
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    std::ranges::copy(call.input(0).span<T>(), call.output().data<T>());
    Shape index(3, 0);
    do {
      const int64_t row = rotation_row(call, {index[0], index[2]}, {heads.shape[0], heads.shape[2]});
      const T* cos = call.input(1).data<T>() + row * pairs;
      const T* sin = call.input(2).data<T>() + row * pairs;
      T* y = call.output().data<T>() + offset_of(index, heads.strides);
      for (int64_t i = 0; i < pairs; ++i, y += step) {
        const T real = y[0];
        y[0] = cos[i] * real - sin[i] * y[partner];
        y[partner] = sin[i] * real + cos[i] * y[partner];
      }
    } while (next_index(index, heads.shape));
  });
}

}  // namespace

void register_attention(OpRegistry& ops) {
  ops.add("Attention", {.since = 23,
                        .inputs = {3, 7},
                        .outputs = {1, 4},
                        .attributes = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
                                      "right_window_size scale softcap softmax_precision",
                        .types = attention_types,
                        .shapes = attention_shapes,
                        .compute = attention});
  ops.add("RotaryEmbedding", {.since = 23,
                              .inputs = {3, 4},
                              .attributes = "interleaved num_heads rotary_embedding_dim",
                              .shapes = rotary_shapes,
                              .compute = rotary,
                              .widen = true});
}

}  // namespace tenspeed
