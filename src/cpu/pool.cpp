#include <limits>

#include "cpu/lowering.h"
#include "cpu/pool_windows.h"

namespace tenspeed::cpu {
namespace {

/// MaxPool and AveragePool over up to three axes.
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
    return is_float(inputs[0]) && inputs[0].rank() <= 5;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const std::span<const int64_t> kernel = operation_.get_ints("kernel_shape");
    const Window window = resolve_window(operation_, spatial(inputs[0].shape), {kernel.begin(), kernel.end()});
    const PoolWindows windows(window, counts_padding_, inputs[0], pixel_pitch(outputs[0]), threads);
    const int64_t channels = inputs[0].shape[1];
    Workspace workspace;
    const auto spare = workspace.add<float>(inputs[0].rank() == 5 ? channels : 0, windows.threads());
    const auto run = [=, this](const Frame& frame) {
      windows.for_each([&](const PoolWindows::Inside& inside, int64_t output, int thread) {
        pool_pixel(frame.input(0), inside, channels, spare.in(frame.workspace, thread), frame.output() + output);
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  void pool_pixel(const float* input, const PoolWindows::Inside& inside, int64_t channels, float* spare,
                  float* output) const {
    if (inside.planes == 0 || inside.rows == 0 || inside.columns == 0) {
      std::fill_n(output, channels, is_max_ ? std::numeric_limits<float>::lowest() : 0 / inside.divisor);
      return;
    }
    for (int64_t plane = 0; plane < inside.planes; ++plane) {
      const PixelPatch patch{input + inside.first + plane * inside.plane_step,
                             inside.rows,
                             inside.row_step,
                             inside.columns,
                             inside.column_step,
                             channels};
      float* target = plane == 0 ? output : spare;
      is_max_ ? kernels_.patch_max(patch, target) : kernels_.patch_sum(patch, 1 / inside.divisor, target);
      if (plane > 0) kernels_.binary(is_max_ ? BinaryOp::Max : BinaryOp::Add, output, 1, spare, 1, output, channels);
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
