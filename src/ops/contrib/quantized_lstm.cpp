// An LSTM with 8-bit weights. The whole input is quantized at once, and the batch's hidden state at every step.

#include <algorithm>
#include <limits>

#include "ops/support/elements.h"
#include "ops/support/gate_functions.h"
#include "ops/support/scaled_product.h"

namespace tenspeed {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum class Direction : uint8_t { Forward, Reverse, Both };
constexpr QuantizedInput kInputWeights{kW, 8, 9};
constexpr QuantizedInput kStateWeights{kR, 10, 11};

Direction direction_of(const Operation& op) {
  return get_choice<Direction>(op, "direction", {"forward", "reverse", "bidirectional"});
}

float clip_of(const Operation& op) { return op.get_float("clip", std::numeric_limits<float>::infinity()); }

void lstm_shapes(Inference& node) {
  const int64_t directions = direction_of(node.op) == Direction::Both ? 2 : 1;
  gate_functions(node.op, 3, directions);
  require(clip_of(node.op) > 0, "clip must be positive, got {}", clip_of(node.op));
  for (const size_t i : {kX, kBias, kInitialHidden, kInitialCell, kPeepholes}) {
    expect_dtype(node, i, "X, B, P and the states", {DType::Float32});
  }
  expect_rank(node, kX, "X", 3);
  expect_rank(node, kR, "R", 3);
  const Dims& x = node.dims(kX);
  const Dim hidden = node.op.has("hidden_size") ? Dim(node.op.get_int("hidden_size")) : node.dims(kR)[1];
  expect_dims(node, kW, "W", {directions, x[2], hidden * 4});
  expect_dims(node, kR, "R", {directions, hidden, hidden * 4});
  for (const QuantizedInput& weights : {kInputWeights, kStateWeights}) {
    const Dims parameters = node.rank(weights.scale) == 1 ? Dims{directions} : Dims{directions, hidden * 4};
    check_quantized(node, weights, parameters);
    require(node.has_input(weights.zero), "the weights' zero points must be given");
    expect_dtype(node, weights.scale, "a scale", {DType::Float32});
    for (const size_t i : {weights.scale, weights.zero}) expect_dims(node, i, "a scale or zero point", parameters);
  }
  const Dims state{directions, x[1], hidden};
  expect_dims(node, kBias, "B", {directions, hidden * 8});
  expect_dtype(node, kLengths, "sequence_lens", {DType::Int32});
  expect_dims(node, kLengths, "sequence_lens", {x[1]});
  for (const size_t i : {kInitialHidden, kInitialCell}) expect_dims(node, i, "an initial state", state);
  expect_dims(node, kPeepholes, "P", {directions, hidden * 3});
  node.set_dims(0, {x[0], directions, x[1], hidden});
  node.set_dims(1, state);
  node.set_dims(2, state);
}

/// The whole batch, in one direction.
class Recurrence {
 public:
  Recurrence(Call& call, int64_t direction)
      : call_(call),
        direction_(direction),
        directions_(call.input(kR).shape()[0]),
        steps_(call.input(kX).shape()[0]),
        batch_(call.input(kX).shape()[1]),
        size_(call.input(kR).shape()[1]),
        functions_(gate_functions(call.op, 3, directions_)),
        bias_(part_or_zeros(kBias, {8 * size_})),
        peepholes_(part_or_zeros(kPeepholes, {3 * size_})),
        hidden_(part_or_zeros(kInitialHidden, {batch_, size_})),
        cell_(part_or_zeros(kInitialCell, {batch_, size_})) {}

  void run() {
    const bool is_reversed = direction_ == 1 || direction_of(call_.op) == Direction::Reverse;
    const Tensor projected = scaled_product(quantize_dynamically(call_.input(kX)), weights(kInputWeights));
    const Quantized state_weights = weights(kStateWeights);
    for (int64_t i = 0; i < steps_; ++i) {
      const Tensor recurrent = scaled_product(quantize_dynamically(hidden_), state_weights);
      for (int64_t sample = 0; sample < batch_; ++sample) {
        const int64_t length = call_.has_input(kLengths) ? int_at(call_.input(kLengths), sample) : steps_;
        require(length >= 0 && length <= steps_, "a sequence length must be between 0 and {}, got {}", steps_, length);
        if (i >= length) {
          // A sequence that has ended must not widen the range of those that go on.
          std::fill_n(hidden_.data<float>() + sample * size_, size_, 0);
          continue;
        }
        const int64_t t = is_reversed ? length - 1 - i : i;
        step(sample, projected.data<float>() + (t * batch_ + sample) * 4 * size_,
             recurrent.data<float>() + sample * 4 * size_);
        store(hidden_, sample, 0, t * directions_ + direction_);
        store(hidden_, sample, 1, direction_);
        store(cell_, sample, 2, direction_);
      }
    }
  }

 private:
  Tensor part(size_t input) const { return standard("Gather", {call_.input(input), Tensor::scalar(direction_)}); }

  Tensor part_or_zeros(size_t input, const Shape& shape) const {
    return call_.has_input(input) ? part(input) : Tensor::zeros(DType::Float32, shape);
  }

  Quantized weights(QuantizedInput input) const { return {part(input.values), part(input.scale), part(input.zero)}; }

  void store(const Tensor& state, int64_t sample, size_t output, int64_t matrix) {
    if (output >= call_.output_count()) return;
    copy_run(state, sample * size_, call_.output(output), (matrix * batch_ + sample) * size_, size_);
  }

  /// The gates are input, output, forget and candidate.
  void step(int64_t sample, const float* projected, const float* recurrent) {
    const GateFunction* functions = &functions_[3 * direction_];
    const float* bias = bias_.data<float>();
    const float clip = clip_of(call_.op);
    const bool coupled = call_.op.get_bool("input_forget");
    for (int64_t i = 0; i < size_; ++i) {
      float& cell = cell_.data<float>()[sample * size_ + i];
      const auto gate = [&](int64_t which) {
        const int64_t at = which * size_ + i;
        const float peephole = which < 3 ? peepholes_.data<float>()[at] * cell : 0;
        const float sum = projected[at] + recurrent[at] + bias[at] + bias[4 * size_ + at] + peephole;
        return functions[which < 3 ? 0 : 1](std::clamp(sum, -clip, clip));
      };
      const double input = gate(0);
      cell = static_cast<float>((coupled ? 1 - input : gate(2)) * cell + input * gate(3));
      hidden_.data<float>()[sample * size_ + i] = static_cast<float>(gate(1) * functions[2](cell));
    }
  }

  Call& call_;
  int64_t direction_;
  int64_t directions_;
  int64_t steps_;
  int64_t batch_;
  int64_t size_;
  GateFunctions functions_;
  Tensor bias_;
  Tensor peepholes_;
  Tensor hidden_;
  Tensor cell_;
};

void lstm(Call& call) {
  for (size_t i = 0; i < call.output_count(); ++i) fill_all(call.output(i));
  for (int64_t direction = 0; direction < call.input(kR).shape()[0]; ++direction) Recurrence(call, direction).run();
}

}  // namespace

void register_quantized_lstm(OpRegistry& ops) {
  ops.add("DynamicQuantizeLSTM",
          {.domain = kContribDomain,
           .inputs = {3, 12},
           .outputs = {0, 3},
           .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget",
           .shapes = lstm_shapes,
           .compute = lstm});
}

}  // namespace tenspeed
