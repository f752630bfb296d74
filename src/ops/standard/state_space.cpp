// The layers of linear-time language models, which carry a state of fixed size from one run to the next.

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/registry.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

// LinearAttention's inputs. The convolution has its state in the same place.
enum Input : uint8_t { kQuery, kKey, kValue, kPastState, kDecay, kRate };

bool applies_silu(const Operation& op) { return choice_index(op, "activation", {"none", "silu", "swish"}) != 0; }

void causal_conv_shapes(Inference& node) {
  expect_same_floats(node);
  expect_dtype(node, 0, "the input", {DType::Float32, DType::Float16, DType::BFloat16});
  expect_rank(node, 0, "the input", 3);
  applies_silu(node.op);
  const Dims& x = node.dims(0);
  expect_dims(node, 1, "the weights", {x[1], 1, Dim::unknown()});
  expect_dims(node, 2, "the bias", {x[1]});
  const Dim& taps = node.dims(1)[2];
  const int64_t dilation = node.op.get_int("dilation", 1);
  require(dilation > 0 && taps != 0, "the kernel's size and dilation must be positive, got {} and {}", taps, dilation);
  const Dims state{x[0], x[1], (taps - 1) * dilation};
  expect_dims(node, kPastState, "past_state", state);
  node.set_dims(0, x);
  node.set_dims(1, state);
}

void causal_conv(Call& call) {
  const Shape& shape = call.input(0).shape();
  const int64_t length = shape[2];
  const int64_t history = call.output(1).shape()[2];
  const int64_t taps = call.input(1).shape()[2];
  const int64_t dilation = call.op.get_int("dilation", 1);
  const bool silu = applies_silu(call.op);
  std::vector<float> samples(history + length);
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    if (call.has_input(kPastState))
      std::copy_n(call.input(kPastState).data<float>() + row * history, history, samples.begin());
    std::copy_n(call.input(0).data<float>() + row * length, length, samples.begin() + history);
    std::copy_n(samples.begin() + length, history, call.output(1).data<float>() + row * history);
    const float* weights = call.input(1).data<float>() + row % shape[1] * taps;
    const double bias = call.has_input(2) ? call.input(2).data<float>()[row % shape[1]] : 0;
    for (int64_t t = 0; t < length; ++t) {
      double sum = bias;
      for (int64_t j = 0; j < taps; ++j) sum += static_cast<double>(weights[j]) * samples[t + j * dilation];
      call.output().data<float>()[row * length + t] = static_cast<float>(silu ? sum / (1 + std::exp(-sum)) : sum);
    }
  }
}

struct HeadCounts {
  explicit HeadCounts(const Operation& op)
      : query(op.get_int("q_num_heads")), key(op.get_int("kv_num_heads")), value(op.get_int("v_num_heads", 0)) {
    require(query > 0 && value >= 0, "head counts must be positive, got {} and {}", query, value);
    require(value == 0 || query == key, "with v_num_heads, q_num_heads must be {}, got {}", key, query);
    if (value == 0) value = key;
    output = std::max(query, value);
    divide_evenly(query, key, "for the key heads, the query heads");
    divide_evenly(value, key, "for the key heads, the value heads");
  }

  int64_t query;
  int64_t key;
  int64_t value;
  int64_t output = 0;
};

void linear_attention_types(Inference& node) {
  for (size_t i = 1; i < node.output_count(); ++i)
    node.set_dtype(i, node.dtype(node.has_input(kPastState) ? kPastState : kQuery));
}

/// A gate is given only if the update rule uses it, and has one of two widths.
void check_gate(const Inference& node, size_t input, std::string_view name, bool used, const Dim& narrow,
                const Dim& wide) {
  require(node.has_input(input) == used, "with this update_rule, {} must be {}", name, used ? "given" : "omitted");
  if (!used) return;
  expect_dtype(node, input, name, {node.dtype(kQuery)});
  expect_rank(node, input, name, 3);
  const Dims& q = node.dims(kQuery);
  expect_dims(node, input, name, {q[0], q[1], differ(node.dims(input)[2], narrow) ? wide : narrow});
}

void linear_attention_shapes(Inference& node) {
  const HeadCounts heads(node.op);
  require_same_dtype(node, kQuery, kValue);
  for (const size_t i : {kQuery, kPastState})
    expect_dtype(node, i, "an input", {DType::Float32, DType::Float16, DType::BFloat16});
  expect_rank(node, kQuery, "the query", 3);
  const Dims& q = node.dims(kQuery);
  const Dim depth = divide_evenly(q[2], heads.query, "for the heads, the query's last axis");
  expect_dims(node, kKey, "the key", {q[0], q[1], depth * heads.key});
  expect_dims(node, kValue, "the value", {q[0], q[1], Dim::unknown()});
  const Dim width = divide_evenly(node.dims(kValue)[2], heads.value, "for the heads, the value's last axis");
  require(depth != 0 && width != 0, "the heads' sizes must be positive, got {} and {}", depth, width);
  const size_t rule = choice_index(node.op, "update_rule", {"gated_delta", "gated", "delta", "linear"});
  check_gate(node, kDecay, "decay", rule < 2, heads.value, depth * heads.value);
  check_gate(node, kRate, "beta", rule % 2 == 0, 1, heads.value);
  expect_dims(node, kPastState, "past_state", {q[0], heads.value, depth, width});
  node.set_dims(0, {q[0], q[1], width * heads.output});
  node.set_dims(1, {q[0], heads.value, depth, width});
  node.set_dims(2, {q[0], q[1], heads.value, depth, width});
}

/// One head's part of a token's row, when the row is shared evenly among `heads`; several may share one part.
std::span<const float> head_part(const Tensor& tensor, int64_t token, int64_t head, int64_t heads, int64_t parts) {
  const int64_t size = tensor.shape()[2] / parts;
  return tensor.span<float>().subspan((token * parts + head / (heads / parts)) * size, size);
}

/// Element `column` of `vector @ state`.
double read_state(std::span<const float> vector, const float* state, int64_t width, int64_t column) {
  double sum = 0;
  for (int64_t i = 0; i < std::ssize(vector); ++i) sum += static_cast<double>(vector[i]) * state[i * width + column];
  return sum;
}

void update_state(const Call& call, const HeadCounts& heads, int64_t token, int64_t head, float* state) {
  const std::span<const float> key = head_part(call.input(kKey), token, head, heads.value, heads.key);
  const std::span<const float> value = head_part(call.input(kValue), token, head, heads.value, heads.value);
  const int64_t width = std::ssize(value);
  if (call.has_input(kDecay)) {
    const std::span<const float> decay = head_part(call.input(kDecay), token, head, heads.value, heads.value);
    for (size_t i = 0; i < key.size(); ++i) {
      const float factor = std::exp(decay[i % decay.size()]);
      for (float& element : std::span(state + i * width, width)) element *= factor;
    }
  }
  const Tensor* rates = call.optional_input(kRate);
  for (int64_t j = 0; j < width; ++j) {
    double update = value[j];
    if (rates != nullptr) {
      update = head_part(*rates, token, head, heads.value, rates->shape()[2])[0] *
               (update - read_state(key, state, width, j));
    }
    for (size_t i = 0; i < key.size(); ++i) state[i * width + j] += static_cast<float>(key[i] * update);
  }
}

void linear_attention(Call& call) {
  const HeadCounts heads(call.op);
  Tensor& present = call.output(1);
  const int64_t steps = call.input(kQuery).shape()[1];
  const int64_t depth = present.shape()[2];
  const int64_t width = present.shape()[3];
  const int64_t sample_size = heads.value * depth * width;
  const float given_scale = call.op.get_float("scale", 0);
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(depth));
  convert_into(call.has_input(kPastState) ? call.input(kPastState) : Tensor::zeros(DType::Float32, present.shape()),
               present);
  float* y = call.output().data<float>();
  for (int64_t token = 0; token < present.shape()[0] * steps; ++token) {
    float* states = present.data<float>() + token / steps * sample_size;
    for (int64_t head = 0; head < heads.value; ++head)
      update_state(call, heads, token, head, states + head * depth * width);
    for (int64_t head = 0; head < heads.output; ++head) {
      const std::span<const float> query = head_part(call.input(kQuery), token, head, heads.output, heads.query);
      const float* state = states + head / (heads.output / heads.value) * depth * width;
      for (int64_t j = 0; j < width; ++j) *y++ = static_cast<float>(scale * read_state(query, state, width, j));
    }
    if (call.output_count() > 2) std::copy_n(states, sample_size, call.output(2).data<float>() + token * sample_size);
  }
}

}  // namespace

void register_state_space(OpRegistry& ops) {
  ops.add("CausalConvWithState", {.since = 27,
                                  .inputs = {2, 4},
                                  .outputs = {2},
                                  .attributes = "activation dilation",
                                  .shapes = causal_conv_shapes,
                                  .compute = causal_conv,
                                  .widen = true});
  ops.add("LinearAttention", {.since = 27,
                              .inputs = {3, 6},
                              .outputs = {2, 3},
                              .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads",
                              .types = linear_attention_types,
                              .shapes = linear_attention_shapes,
                              .compute = linear_attention,
                              .widen = true});
}

}  // namespace tenspeed
