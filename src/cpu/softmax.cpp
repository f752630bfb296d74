#include "cpu/lowering.h"
#include "cpu/spatial.h"
#include "cpu/work.h"
#include "ops/inference.h"

namespace tenspeed::cpu {
namespace {

/// Softmax and LogSoftmax along the last axis, or along the channels of a channels-last tensor.
class Softmax final : public Kernel {
 public:
  Softmax(const Operation& operation, const Kernels& kernels)
      : kernels_(kernels),
        is_log_(operation.is("LogSoftmax")),
        flattens_(operation.opset < 13),
        axis_(operation.get_int("axis", flattens_ ? 1 : -1)) {}

  std::string_view name() const override { return "softmax"; }
  bool may_decline() const override { return true; }
  bool works_in_place() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> /*outputs*/) const override {
    return is_float(inputs[0]) && (flattens_ || axis_of(inputs[0]) == 1 || axis_of(inputs[0]) + 1 == inputs[0].rank());
  }

  Layout input_layout(size_t /*input*/, Inputs inputs) const override { return output_layout(inputs); }
  Layout output_layout(Inputs inputs) const override {
    if (axis_of(inputs[0]) + 1 == inputs[0].rank()) return Layout::Rows;
    return flattens_ ? Layout::Dense : Layout::ChannelsLast;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& x = inputs[0];
    const Layout layout = output_layout(inputs);
    const int64_t columns = layout == Layout::ChannelsLast ? x.shape[1] : product(x.shape, axis_of(x), x.rank());
    const auto pitch = [&](const Operand& operand) {
      if (layout == Layout::Dense) return columns;
      return layout == Layout::Rows ? row_pitch(operand.shape, operand.strides) : pixel_pitch(operand);
    };
    threads = threads_for(static_cast<double>(x.size()) * 3 * kCostOfElement, threads);
    return {[=, this, rows = x.size() / columns, from = pitch(x), to = pitch(outputs[0])](const Frame& frame) {
      parallel_ranges(threads, rows, [&](int64_t first, int64_t end, int) {
        if (!is_log_)
          return kernels_.softmax(
              {frame.input(0) + first * from, from, frame.output() + first * to, to, end - first, columns});
        for (int64_t row = first; row < end; ++row)
          kernels_.log_softmax(frame.input(0) + row * from, frame.output() + row * to, columns);
      });
    }};
  }

 private:
  size_t axis_of(const Operand& x) const { return resolve_axis(axis_, static_cast<int64_t>(x.rank())); }

  const Kernels& kernels_;
  bool is_log_;
  bool flattens_;
  int64_t axis_;
};

}  // namespace

KernelPtr lower_softmax(const Node& node, const Lowering& lowering) {
  if ((!node.operation.is("Softmax") && !node.operation.is("LogSoftmax")) || !may_be_float(node.input(0)))
    return nullptr;
  return std::make_shared<Softmax>(node.operation, lowering.kernels);
}

}  // namespace tenspeed::cpu
