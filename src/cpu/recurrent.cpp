#include "cpu/gemm.h"
#include "cpu/lowering.h"
#include "cpu/quantized/integer_gates.h"
#include "cpu/work.h"
#include "ops/schema.h"

namespace tenspeed::cpu {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };
// Of a DynamicQuantizeLSTM.
constexpr size_t kWScales = 8;
constexpr size_t kRScales = 10;

bool is_quantized(const Operation& op) { return op.domain == kContribDomain && op.type == "DynamicQuantizeLSTM"; }

/// LSTM and GRU with their usual activations. The inputs of all steps are projected in one product.
class Recurrent final : public Kernel {
 public:
  Recurrent(const Node& node, const Lowering& lowering)
      : kernels_(lowering.kernels),
        is_lstm_(!node.operation.is("GRU")),
        resets_last_(node.operation.get_bool("linear_before_reset")),
        is_reversed_(node.operation.get_string("direction", "forward") == "reverse"),
        directions_(node.input(kW)->constant()->shape()[0]),
        width_(node.input(kW)->constant()->shape()[is_quantized(node.operation) ? 2 : 1]),
        pitch_(round_up(width_, kernels_.lanes)),
        depth_(node.input(kW)->constant()->shape()[is_quantized(node.operation) ? 1 : 2]),
        size_(width_ / (is_lstm_ ? 4 : 3)),
        // A GRU that resets first multiplies its last gate's weights by another state.
        first_width_(is_lstm_ || resets_last_ ? width_ : 2 * size_) {
    if (is_quantized(node.operation)) {
      integer_w_.emplace(node, kW, kWScales, lowering);
      integer_r_.emplace(node, kR, kRScales, lowering);
      return;
    }
    w_ = pack_gates(node.input(kW)->constant(), 0, width_, lowering);
    r_ = pack_gates(node.input(kR)->constant(), 0, first_width_, lowering);
    r_last_ = pack_gates(node.input(kR)->constant(), first_width_, width_, lowering);
  }

  std::string_view name() const override { return integer_w_ ? "integer_recurrent" : "recurrent"; }
  bool reads(size_t input) const override { return input != kW && input != kR; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const int64_t steps = inputs[kX].shape[0];
    const int64_t batch = inputs[kX].shape[1];
    Workspace workspace;
    const int copies = static_cast<int>(directions_);
    const Setup setup{
        steps,
        batch,
        inputs.size(),
        outputs.size(),
        workspace.add<float>(element_count({steps, batch, pitch_}), copies),
        workspace.add<float>(batch * pitch_, copies),
        workspace.add<float>(batch * size_, copies),
        workspace.add<float>(batch * size_, copies),
        workspace.add<float>(integer_r_ ? batch * size_ : 0, copies),
        integer_w_ ? integer_w_->reserve(workspace, std::max<int64_t>(steps, 1) * batch) : IntegerGates::Room(),
        integer_r_ ? integer_r_->reserve(workspace, batch) : IntegerGates::Room()};
    const GemmTiling tiling(kernels_, directions_, std::max<int64_t>(steps * batch, 1), width_, depth_, threads);
    const int step_threads =
        threads_for(static_cast<double>(steps * batch) * static_cast<double>(width_ * size_), threads);
    const auto run = [=, this](const Frame& frame) {
      for (int64_t sample = 0; sample < batch; ++sample) {
        const int64_t length = length_of(setup, frame, sample);
        require(length >= 0 && length <= steps, "a sequence length must be between 0 and {}, got {}", steps, length);
      }
      if (integer_w_) {
        project_as_integers(setup, frame, tiling.threads());
      } else {
        parallel_for(tiling.threads(), steps > 0 ? tiling.task_count() : 0,
                     [&](int64_t index, int) { project_inputs(setup, frame, tiling.task(index)); });
      }
      if (setup.output_count > 0) std::fill_n(frame.output(0), steps * directions_ * batch * size_, 0.0F);
      parallel_for(step_threads, directions_,
                   [&](int64_t direction, int) { recur(setup, frame, static_cast<int>(direction)); });
    };
    return {run, workspace.bytes()};
  }

 private:
  struct Setup {
    int64_t steps;
    int64_t batch;
    size_t input_count;
    size_t output_count;
    // For each direction.
    Workspace::Part<float> projected, gates, hidden, cell, unended;
    IntegerGates::Room input_room, state_room;
  };

  /// The rows `first` to `end` of each direction's weights, transposed.
  PackedWeights pack_gates(const ConstantPtr& weights, int64_t first, int64_t end, const Lowering& lowering) const {
    const int64_t depth = weights->shape()[2];
    const int64_t size = packed_size(kernels_, depth, end - first);
    return lowering.weights.get(
        weights, format("gates {} to {}", first, end), directions_ * size, [&](const void* source, float* target) {
          for (int64_t direction = 0; direction < directions_; ++direction) {
            kernels_.pack(static_cast<const std::byte*>(source) + (direction * width_ + first) * depth * sizeof(float),
                          1, depth, depth, end - first, target + direction * size, depth * kernels_.panel_width);
          }
        });
  }

  /// Null if the input is omitted.
  static const float* input_at(const Setup& s, const Frame& frame, size_t input, int64_t offset) {
    return input < s.input_count && frame.inputs[input] != nullptr ? frame.input(input) + offset : nullptr;
  }

  static int64_t length_of(const Setup& s, const Frame& frame, int64_t sample) {
    return kLengths < s.input_count && frame.inputs[kLengths] != nullptr ? frame.input<int32_t>(kLengths)[sample]
                                                                         : s.steps;
  }

  GemmBlock product(const float* a, int64_t rows, int64_t depth, const PackedWeights& b, int64_t columns,
                    int64_t direction, float* c, const float* bias) const {
    return {.rows = rows,
            .columns = columns,
            .depth = depth,
            .a = a,
            .a_pitch = depth,
            .b = b.get() + direction * packed_size(kernels_, depth, columns),
            .panel_stride = depth * kernels_.panel_width,
            .c = c,
            .c_pitch = pitch_,
            .epilogue = {bias}};
  }

  /// Each step starts with the weights that the last one left in the cache.
  void multiply_to_and_fro(const GemmBlock& whole, int64_t step) const {
    const int64_t width = (whole.rows == 2 ? 3 : 4) * kernels_.panel_width;
    const int64_t parts = ceil_div(whole.columns, width);
    for (int64_t i = 0; i < parts; ++i) {
      const int64_t column = (step % 2 == 0 ? i : parts - 1 - i) * width;
      multiply(kernels_, part_of(kernels_, whole, {0, 0, whole.rows, column, std::min(width, whole.columns - column)}));
    }
  }

  void project_inputs(const Setup& s, const Frame& frame, const GemmTiling::Task& task) const {
    const GemmBlock whole = product(frame.input(kX), s.steps * s.batch, depth_, w_, width_, task.batch,
                                    s.projected.in(frame.workspace, static_cast<int>(task.batch)),
                                    input_at(s, frame, kBias, 2 * task.batch * width_));
    multiply(kernels_, part_of(kernels_, whole, task));
  }

  void project_as_integers(const Setup& s, const Frame& frame, int threads) const {
    for (int direction = 0; direction < directions_; ++direction) {
      integer_w_->multiply({direction,
                            frame.input(kX),
                            s.steps * s.batch,
                            input_at(s, frame, kBias, 2 * width_ * direction),
                            {s.projected.in(frame.workspace, direction), pitch_},
                            threads},
                           s.input_room, frame.workspace);
    }
  }

  /// A sequence that has ended must not widen the range of those that go on.
  void multiply_as_integers(const Setup& s, const Frame& frame, int direction, int64_t step, const float* bias) const {
    float* state = s.unended.in(frame.workspace, direction);
    std::copy_n(s.hidden.in(frame.workspace, direction), s.batch * size_, state);
    for (int64_t sample = 0; sample < s.batch; ++sample) {
      if (step > length_of(s, frame, sample)) std::fill_n(state + sample * size_, size_, 0.0F);
    }
    integer_r_->multiply(
        {direction, state, s.batch, bias, {s.gates.in(frame.workspace, direction), pitch_}, 1, step % 2 == 1},
        s.state_room, frame.workspace);
  }

  void recur(const Setup& s, const Frame& frame, int direction) const {
    const int64_t state = s.batch * size_;
    float* gates = s.gates.in(frame.workspace, direction);
    float* hidden = s.hidden.in(frame.workspace, direction);
    float* cell = s.cell.in(frame.workspace, direction);
    for (const auto& [input, target] : {std::pair(kInitialHidden, hidden), std::pair(kInitialCell, cell)}) {
      const float* initial = input_at(s, frame, input, direction * state);
      initial != nullptr ? std::copy_n(initial, state, target) : std::fill_n(target, state, 0.0F);
    }
    const float* bias = input_at(s, frame, kBias, (2 * direction + 1) * width_);
    for (int64_t step = 0; step < s.steps; ++step) {
      const auto for_each_sample = [&](const auto& visit) {
        for (int64_t sample = 0; sample < s.batch; ++sample) {
          const int64_t length = length_of(s, frame, sample);
          if (step >= length) continue;
          const int64_t time = is_reversed_ || direction == 1 ? length - 1 - step : step;
          const Row row{s.projected.in(frame.workspace, direction) + (time * s.batch + sample) * pitch_,
                        gates + sample * pitch_, hidden + sample * size_, cell + sample * size_};
          visit(row, time * directions_ * state + direction * state + sample * size_);
        }
      };
      if (integer_r_) {
        multiply_as_integers(s, frame, direction, step, bias);
      } else {
        multiply_to_and_fro(product(hidden, s.batch, size_, r_, first_width_, direction, gates, bias), step);
      }
      if (!is_lstm_) for_each_sample([&](const Row& row, int64_t) { open_gru_gates(row); });
      if (first_width_ < width_) {
        multiply(kernels_, product(cell, s.batch, size_, r_last_, size_, direction, gates + first_width_,
                                   bias != nullptr ? bias + first_width_ : nullptr));
      }
      for_each_sample([&](const Row& row, int64_t place) {
        is_lstm_ ? finish_lstm(row) : finish_gru(row);
        if (s.output_count > 0) std::copy_n(row.hidden, size_, frame.output(0) + place);
      });
    }
    for (size_t output = 1; output < s.output_count; ++output) {
      float* last = frame.output(output) + direction * state;
      std::copy_n(output == 1 ? hidden : cell, state, last);
      for (int64_t sample = 0; sample < s.batch; ++sample) {
        if (length_of(s, frame, sample) == 0) std::fill_n(last + sample * size_, size_, 0.0F);
      }
    }
  }

  /// One sample at one step. A GRU keeps its reset state in `cell`.
  struct Row {
    const float* projected;
    float* gates;
    float* hidden;
    float* cell;
  };

  void activate(const Row& row, int64_t first, int64_t count, Activation::Kind kind) const {
    float* gates = row.gates + first * size_;
    kernels_.finish(gates, 0, gates, 0, 1, count * size_,
                    {.bias = row.projected + first * size_, .activation = {kind}});
  }

  void combine(BinaryOp op, const float* a, const float* b, float* y) const {
    kernels_.binary(op, a, 1, b, 1, y, size_);
  }

  /// The gates are input, output, forget and candidate.
  void finish_lstm(const Row& row) const {
    activate(row, 0, 3, Activation::Kind::Sigmoid);
    activate(row, 3, 1, Activation::Kind::Tanh);
    combine(BinaryOp::Mul, row.gates, row.gates + 3 * size_, row.gates);
    combine(BinaryOp::Mul, row.gates + 2 * size_, row.cell, row.cell);
    combine(BinaryOp::Add, row.cell, row.gates, row.cell);
    kernels_.finish(row.cell, 0, row.hidden, 0, 1, size_, {.activation = {Activation::Kind::Tanh}});
    combine(BinaryOp::Mul, row.hidden, row.gates + size_, row.hidden);
  }

  /// The gates are update, reset and candidate.
  void open_gru_gates(const Row& row) const {
    activate(row, 0, 2, Activation::Kind::Sigmoid);
    float* candidate = row.gates + 2 * size_;
    combine(BinaryOp::Mul, row.gates + size_, resets_last_ ? candidate : row.hidden,
            resets_last_ ? candidate : row.cell);
  }

  /// hidden = candidate + update * (hidden - candidate)
  void finish_gru(const Row& row) const {
    activate(row, 2, 1, Activation::Kind::Tanh);
    const float* candidate = row.gates + 2 * size_;
    combine(BinaryOp::Sub, row.hidden, candidate, row.hidden);
    combine(BinaryOp::Mul, row.hidden, row.gates, row.hidden);
    combine(BinaryOp::Add, row.hidden, candidate, row.hidden);
  }

  const Kernels& kernels_;
  bool is_lstm_;
  bool resets_last_;
  bool is_reversed_;
  int64_t directions_;
  int64_t width_;  // of all gates together
  int64_t pitch_;
  int64_t depth_;
  int64_t size_;  // of the hidden state
  int64_t first_width_;
  PackedWeights w_;
  PackedWeights r_;
  PackedWeights r_last_;
  std::optional<IntegerGates> integer_w_;  // with the next, in place of those three
  std::optional<IntegerGates> integer_r_;
};

bool has_usual_activations(const Operation& op) {
  const std::span<const std::string> names = op.get_strings("activations");
  const size_t each = op.is("GRU") ? 2 : 3;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] != (i % each == 0 ? "Sigmoid" : "Tanh")) return false;
  }
  return true;
}

}  // namespace

KernelPtr lower_recurrent(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (!op.is("LSTM") && !op.is("GRU") && !is_quantized(op)) return nullptr;
  if (op.has("clip") || op.get_bool("layout") || op.get_bool("input_forget") || !has_usual_activations(op))
    return nullptr;
  const ConstantPtr& w = node.input(kW)->constant();
  const ConstantPtr& r = node.input(kR)->constant();
  if (!w || !r || node.input(kPeepholes) != nullptr || w->shape().size() != 3 || r->shape().size() != 3) return nullptr;
  if (is_quantized(op)) {
    const bool fits = IntegerGates::serves(node, kW, kWScales) && IntegerGates::serves(node, kR, kRScales) &&
                      r->shape() == Shape{w->shape()[0], w->shape()[2] / 4, w->shape()[2]} && w->shape()[2] % 4 == 0;
    return fits ? std::make_shared<Recurrent>(node, lowering) : nullptr;
  }
  const Shape expected{w->shape()[0], (op.is("LSTM") ? 4 : 3) * r->shape()[2], r->shape()[2]};
  const bool fits = w->size() > 0 && r->shape() == expected && w->shape()[1] == expected[1];
  if (!fits || w->dtype() != DType::Float32 || r->dtype() != DType::Float32) return nullptr;
  return std::make_shared<Recurrent>(node, lowering);
}

}  // namespace tenspeed::cpu
