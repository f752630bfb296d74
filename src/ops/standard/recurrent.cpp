#include <algorithm>
#include <limits>
#include <vector>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/gate_functions.h"
#include "ops/support/matrix_product.h"

namespace tenspeed {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
enum class Direction : uint8_t { Forward, Reverse, Both };
enum class Cell : uint8_t { Rnn, Gru, Lstm };

struct Layer {
  explicit Layer(const Operation& op)
      : direction(get_choice<Direction>(op, "direction", {"forward", "reverse", "bidirectional"})),
        directions(direction == Direction::Both ? 2 : 1),
        batch_first(op.get_bool("layout")),
        clip(op.get_float("clip", std::numeric_limits<float>::infinity())) {
    require(clip > 0, "clip must be positive, got {}", clip);
    if (op.is("GRU")) cell = Cell::Gru;
    if (op.is("LSTM")) cell = Cell::Lstm;
    functions_per_direction = static_cast<int64_t>(cell) + 1;
    gates = cell == Cell::Rnn ? 1 : functions_per_direction + 1;
    functions = gate_functions(op, functions_per_direction, directions);
  }

  Direction direction;
  int64_t directions;
  bool batch_first;
  double clip;
  Cell cell = Cell::Rnn;
  int64_t gates = 1;
  int64_t functions_per_direction = 1;
  GateFunctions functions;
};

void recurrent_shapes(Inference& node) {
  const Layer layer(node.op);
  expect_same_floats(node, kBias);
  for (const size_t i : {kInitialHidden, kInitialCell, kPeepholes})
    expect_dtype(node, i, "a state or peephole", {node.dtype(kX)});
  expect_dtype(node, kLengths, "sequence_lens", {DType::Int32});
  expect_rank(node, kX, "X", 3);
  expect_rank(node, kR, "R", 3);
  const Dims& x = node.dims(kX);
  const Dim& batch = x[layer.batch_first ? 0 : 1];
  const Dim hidden = node.op.has("hidden_size") ? Dim(node.op.get_int("hidden_size")) : node.dims(kR)[2];
  const Dims state = layer.batch_first ? Dims{batch, layer.directions, hidden} : Dims{layer.directions, batch, hidden};
  expect_dims(node, kW, "W", {layer.directions, hidden * layer.gates, x[2]});
  expect_dims(node, kR, "R", {layer.directions, hidden * layer.gates, hidden});
  expect_dims(node, kBias, "B", {layer.directions, hidden * (2 * layer.gates)});
  expect_dims(node, kLengths, "sequence_lens", {batch});
  expect_dims(node, kInitialHidden, "initial_h", state);
  expect_dims(node, kInitialCell, "initial_c", state);
  expect_dims(node, kPeepholes, "P", {layer.directions, hidden * 3});
  node.set_dims(
      0, layer.batch_first ? Dims{batch, x[1], layer.directions, hidden} : Dims{x[0], layer.directions, batch, hidden});
  node.set_dims(1, state);
  node.set_dims(2, state);
}

/// One sequence of the batch, in one direction.
template <class T>
class Recurrence {
 public:
  Recurrence(Call& call, const Layer& layer, int64_t direction, int64_t sample)
      : call_(call),
        layer_(layer),
        direction_(direction),
        sample_(sample),
        batch_(call.input(kX).shape()[layer.batch_first ? 0 : 1]),
        size_(call.input(kR).shape()[2]),
        width_(layer.gates * size_),
        state_(layer.batch_first ? sample * layer.directions + direction : direction * batch_ + sample),
        bias_(row_or_zeros(kBias, direction, 2 * width_)),
        peepholes_(row_or_zeros(kPeepholes, direction, 3 * size_)),
        hidden_(row_or_zeros(kInitialHidden, state_, size_)),
        cell_(row_or_zeros(kInitialCell, state_, size_)),
        recurrent_(width_) {}

  void run() {
    const int64_t steps = call_.input(kX).shape()[layer_.batch_first ? 1 : 0];
    const int64_t length = call_.has_input(kLengths) ? int_at(call_.input(kLengths), sample_) : steps;
    require(length >= 0 && length <= steps, "a sequence length must be between 0 and {}, got {}", steps, length);
    if (length == 0) return;
    const int64_t depth = call_.input(kX).shape()[2];
    Tensor projected = Tensor::zeros(kDTypeOf<T>, {length, width_});
    add_product<T>({length, depth, width_},
                   {call_.input(kX).data<T>() + sample_ * (layer_.batch_first ? steps : 1) * depth,
                    (layer_.batch_first ? 1 : batch_) * depth},
                   {call_.input(kW).data<T>() + direction_ * width_ * depth, 1, depth}, {projected.data<T>(), width_});
    for (int64_t i = 0; i < length; ++i) {
      const int64_t t = layer_.direction == Direction::Reverse || direction_ == 1 ? length - 1 - i : i;
      step(projected.data<T>() + t * width_);
      store(hidden_, 0,
            layer_.batch_first ? (sample_ * steps + t) * layer_.directions + direction_
                               : t * layer_.directions * batch_ + state_);
    }
    store(hidden_, 1, state_);
    store(cell_, 2, state_);
  }

 private:
  std::vector<T> row_or_zeros(size_t input, int64_t row, int64_t length) const {
    std::vector<T> values(length);
    if (call_.has_input(input)) std::copy_n(call_.input(input).data<T>() + row * length, length, values.begin());
    return values;
  }

  void store(const std::vector<T>& values, size_t output, int64_t row) {
    if (output < call_.output_count()) std::ranges::copy(values, call_.output(output).data<T>() + row * size_);
  }

  /// Sets `count` gates of `recurrent_`, from `first` on, to `state @ R' + Rb`.
  void project_state(const std::vector<T>& state, int64_t first, int64_t count) {
    T* target = recurrent_.data() + first * size_;
    std::copy_n(bias_.data() + width_ + first * size_, count * size_, target);
    add_product<T>({1, size_, count * size_}, {state.data(), 0},
                   {call_.input(kR).data<T>() + (direction_ * width_ + first * size_) * size_, 1, size_}, {target, 0});
  }

  const GateFunction& function(int64_t i) const {
    return layer_.functions[direction_ * layer_.functions_per_direction + i];
  }

  void step(const T* x) {
    const auto gate = [&](int64_t which_function, int64_t which_gate, int64_t unit, double peephole = 0) {
      const int64_t at = which_gate * size_ + unit;
      return function(which_function)(
          std::clamp(peephole + x[at] + bias_[at] + recurrent_[at], -layer_.clip, layer_.clip));
    };
    if (layer_.cell == Cell::Gru) return step_gru(gate);
    project_state(hidden_, 0, layer_.gates);
    if (layer_.cell == Cell::Lstm) return step_lstm(gate);
    for (int64_t i = 0; i < size_; ++i) hidden_[i] = static_cast<T>(gate(0, 0, i));
  }

  /// The gates are update, reset and candidate.
  void step_gru(const auto& gate) {
    const bool resets_last = call_.op.get_bool("linear_before_reset");
    project_state(hidden_, 0, resets_last ? 3 : 2);
    if (resets_last) {
      for (int64_t i = 0; i < size_; ++i) recurrent_[2 * size_ + i] *= static_cast<T>(gate(0, 1, i));
    } else {
      for (int64_t i = 0; i < size_; ++i) cell_[i] = static_cast<T>(hidden_[i] * gate(0, 1, i));
      project_state(cell_, 2, 1);
    }
    for (int64_t i = 0; i < size_; ++i) {
      const double update = gate(0, 0, i);
      hidden_[i] = static_cast<T>((1 - update) * gate(1, 2, i) + update * hidden_[i]);
    }
  }

  /// The gates are input, output, forget and candidate.
  void step_lstm(const auto& gate) {
    const bool coupled = call_.op.get_bool("input_forget");
    for (int64_t i = 0; i < size_; ++i) {
      const auto peeping = [&](int64_t which) { return gate(0, which, i, peepholes_[which * size_ + i] * cell_[i]); };
      const double input = peeping(0);
      const double forget = coupled ? 1 - input : peeping(2);
      cell_[i] = static_cast<T>(forget * cell_[i] + input * gate(1, 3, i));
      hidden_[i] = static_cast<T>(peeping(1) * function(2)(cell_[i]));
    }
  }

  Call& call_;
  const Layer& layer_;
  int64_t direction_;
  int64_t sample_;
  int64_t batch_;
  int64_t size_;   // of the hidden state
  int64_t width_;  // of all gates together
  int64_t state_;  // this sequence's row in the initial and final states
  std::vector<T> bias_;
  std::vector<T> peepholes_;
  std::vector<T> hidden_;
  std::vector<T> cell_;  // GRU keeps its reset state here
  std::vector<T> recurrent_;
};

void recurrent(Call& call) {
  const Layer layer(call.op);
  dispatch(kFloats, call.input(kX).dtype(), [&]<class T>() {
    // Steps past the end of a sequence, and the final state of an empty one, are zero.
    for (size_t i = 0; i < call.output_count(); ++i) std::ranges::fill(call.output(i).span<T>(), T{0});
    for (int64_t direction = 0; direction < layer.directions; ++direction) {
      for (int64_t sample = 0; sample < call.input(kX).shape()[layer.batch_first ? 0 : 1]; ++sample) {
        Recurrence<T>(call, layer, direction, sample).run();
      }
    }
  });
}

}  // namespace

void register_recurrent(OpRegistry& ops) {
  ops.add("RNN", {.inputs = {3, 6},
                  .outputs = {0, 2},
                  .attributes =
                      "activation_alpha activation_beta activations clip direction hidden_size layout output_sequence",
                  .shapes = recurrent_shapes,
                  .compute = recurrent,
                  .widen = true});
  ops.add("GRU", {.inputs = {3, 6},
                  .outputs = {0, 2},
                  .attributes = "activation_alpha activation_beta activations clip direction hidden_size layout "
                                "linear_before_reset output_sequence",
                  .shapes = recurrent_shapes,
                  .compute = recurrent,
                  .widen = true});
  ops.add("LSTM", {.inputs = {3, 8},
                   .outputs = {0, 3},
                   .attributes = "activation_alpha activation_beta activations clip direction hidden_size input_forget "
                                 "layout output_sequence",
                   .shapes = recurrent_shapes,
                   .compute = recurrent,
                   .widen = true});
}

}  // namespace tenspeed
