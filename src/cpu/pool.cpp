#include <limits>

#include "cpu/lowering.h"
#include "cpu/pool_windows.h"

namespace tenspeed::cpu {
namespace {

/// MaxPool and AveragePool over one or two axes.
class Pool final : public Kernel {
 public:
  Pool(const Operation& operation, const Kernels& kernels)
      : kernels_(kernels),
        operation_(operation),
        is_max_(operation.is("MaxPool")),
        counts_padding_(operation.get_bool("count_include_pad")) {}

  std::string_view name() const override { return "pool"; }
  bool may_decline() const override { return true; }
  Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const override { return Layout::ChannelsLast; }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  bool accept(Inputs inputs, std::span<Operand> /*outputs*/) const override {
    return is_float(inputs[0]) && inputs[0].rank() <= 4;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const std::span<const int64_t> kernel = operation_.get_ints("kernel_shape");
    const Window window = resolve_window(operation_, spatial(inputs[0].shape), {kernel.begin(), kernel.end()});
    const PoolWindows windows(window, counts_padding_, inputs[0], pixel_pitch(outputs[0]), threads);
    return {[=, this, channels = inputs[0].shape[1]](const Frame& frame) {
      windows.for_each([&](const PoolWindows::Inside& inside, int64_t output, int /*thread*/) {
        pool_pixel(
            {frame.input(0) + inside.first, inside.rows, inside.row_step, inside.columns, inside.column_step, channels},
            inside.divisor, frame.output() + output);
      });
    }};
  }

 private:
  void pool_pixel(const PixelPatch& patch, float divisor, float* output) const {
    if (patch.rows == 0 || patch.columns == 0) {
      std::fill_n(output, patch.channels, is_max_ ? std::numeric_limits<float>::lowest() : 0 / divisor);
    } else if (is_max_) {
      kernels_.patch_max(patch, output);
    } else {
      kernels_.patch_sum(patch, 1 / divisor, output);
    }
  }

  const Kernels& kernels_;
  Operation operation_;
  bool is_max_;
  bool counts_padding_;
};

}  // namespace

KernelPtr lower_pool(const Node& node, const Lowering& lowering) {
  const bool is_pool = node.operation.is("MaxPool") || node.operation.is("AveragePool");
  if (!is_pool || node.outputs().size() != 1 || !may_be_float(node.input(0))) return nullptr;
  return std::make_shared<Pool>(node.operation, lowering.kernels);
}

}  // namespace tenspeed::cpu
