// Comparisons, and what turns their results back into floats.

#include <array>
#include <cstring>
#include <functional>

#include "cpu/loop_nest.h"
#include "cpu/lowering.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

// A loop of a fixed length over local arrays is one that compilers vectorise.
constexpr int64_t kRun = 32;
constexpr size_t kMostInputs = 3;

struct Row {
  std::array<const void*, kMostInputs> inputs;
  std::array<int64_t, kMostInputs> steps;
  void* output;
  int64_t output_step;
  int64_t count;
};
using RowFunction = void (*)(const Row&);

template <class T>
std::array<T, kRun> read_run(const Row& row, size_t input, int64_t first) {
  const int64_t step = row.steps[input];
  const T* source = static_cast<const T*>(row.inputs[input]) + first * step;
  std::array<T, kRun> run;
  if (step == 1) {
    std::memcpy(run.data(), source, sizeof run);
  } else {
    run.fill(*source);
  }
  return run;
}

template <class Function, class Out, class... In, size_t... kInput>
void map_row(const Row& row, std::index_sequence<kInput...> /*inputs*/) {
  auto* output = static_cast<Out*>(row.output);
  int64_t i = 0;
  if (row.output_step == 1 && ((row.steps[kInput] == 0 || row.steps[kInput] == 1) && ...)) {
    for (; i + kRun <= row.count; i += kRun) {
      std::array<Out, kRun> result;
      [&](const std::array<In, kRun>&... runs) {
        for (int64_t j = 0; j < kRun; ++j) result[j] = Function()(runs[j]...);
      }(read_run<In>(row, kInput, i)...);
      std::memcpy(output + i, result.data(), sizeof result);
    }
  }
  for (; i < row.count; ++i) {
    output[i * row.output_step] = Function()(static_cast<const In*>(row.inputs[kInput])[i * row.steps[kInput]]...);
  }
}

template <class Function, class Out, class... In>
void map(const Row& row) {
  map_row<Function, Out, In...>(row, std::index_sequence_for<In...>());
}

struct AsNumber {
  float operator()(uint8_t flag) const { return static_cast<float>(static_cast<int32_t>(flag != 0)); }
};
struct Choose {
  float operator()(uint8_t flag, float yes, float no) const { return flag != 0 ? yes : no; }
};

template <class T>
RowFunction comparison(const Operation& op) {
  if (op.is("Equal")) return map<std::equal_to<>, uint8_t, T, T>;
  if (op.is("Less")) return map<std::less<>, uint8_t, T, T>;
  if (op.is("Greater")) return map<std::greater<>, uint8_t, T, T>;
  if (op.is("LessOrEqual")) return map<std::less_equal<>, uint8_t, T, T>;
  if (op.is("GreaterOrEqual")) return map<std::greater_equal<>, uint8_t, T, T>;
  return nullptr;
}

RowFunction row_function(const Operation& op, DType input, DType output) {
  if (input == DType::Bool && output == DType::Float32) {
    if (op.is("Cast")) return map<AsNumber, float, uint8_t>;
    if (op.is("Where")) return map<Choose, float, uint8_t, float, float>;
  }
  if (input == DType::Float32) return comparison<float>(op);
  if (input == DType::Int32) return comparison<int32_t>(op);
  return input == DType::Int64 ? comparison<int64_t>(op) : nullptr;
}

class Masks final : public Kernel {
 public:
  Masks(RowFunction function, DType input, DType output) : function_(function), input_(input), output_(output) {}

  std::string_view name() const override { return "masks"; }
  bool may_decline() const override { return true; }
  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    return inputs[0].dtype == input_ && outputs[0].dtype == output_;
  }
  Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const override { return Layout::Any; }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::Any; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    constexpr int64_t kBlockElements = 16384;
    std::vector<Strides> strides{outputs[0].strides};
    SmallVector<int64_t, kMostInputs> sizes;
    for (const Operand& input : inputs) {
      strides.push_back(broadcast_strides(input.shape, input.strides, outputs[0].shape));
      sizes.push_back(static_cast<int64_t>(size_of(input.dtype)));
    }
    threads = threads_for(static_cast<double>(outputs[0].size()) * kCostOfElement, threads);
    return {[=, this, nest = LoopNest(outputs[0].shape, strides, kBlockElements)](const Frame& frame) {
      parallel_ranges(threads, nest.block_count(), [&](int64_t first, int64_t end, int) {
        for (int64_t index = first; index < end; ++index) run_block(nest, nest.block(index), sizes, frame);
      });
    }};
  }

 private:
  void run_block(const LoopNest& nest, const LoopNest::Block& block, std::span<const int64_t> sizes,
                 const Frame& frame) const {
    std::array<int64_t, 1 + kMostInputs> offsets{};
    for (size_t tensor = 0; tensor <= sizes.size(); ++tensor) offsets[tensor] = nest.offset(block, tensor);
    const auto output_size = static_cast<int64_t>(size_of(output_));
    Row row{.output_step = nest.column_step(0), .count = block.columns};
    for (int64_t r = 0; r < block.rows; ++r) {
      for (size_t i = 0; i < sizes.size(); ++i) {
        row.inputs[i] = frame.input<std::byte>(i) + (offsets[i + 1] + r * nest.row_pitch(i + 1)) * sizes[i];
        row.steps[i] = nest.column_step(i + 1);
      }
      row.output = frame.output<std::byte>() + (offsets[0] + r * nest.row_pitch(0)) * output_size;
      function_(row);
    }
  }

  RowFunction function_;
  DType input_;
  DType output_;
};

}  // namespace

KernelPtr lower_masks(const Node& node, const Lowering& /*lowering*/) {
  // Before opset 7, broadcasting had other rules.
  if (node.input(0) == nullptr || node.output() == nullptr || node.operation.opset < 7) return nullptr;
  const DType input = node.input(0)->type.dtype;
  const DType output = node.output()->type.dtype;
  const RowFunction function = row_function(node.operation, input, output);
  return function != nullptr ? std::make_shared<Masks>(function, input, output) : nullptr;
}

}  // namespace tenspeed::cpu
