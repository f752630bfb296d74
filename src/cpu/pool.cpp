#include <limits>

#include "cpu/lowering.h"
#include "cpu/spatial.h"
#include "cpu/work.h"
#include "ops/support/window_runs.h"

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
    const Window window =
        with_rank(resolve_window(operation_, spatial(inputs[0].shape), {kernel.begin(), kernel.end()}), 2);
    const int64_t channels = inputs[0].shape[1];
    const int64_t pitch = pixel_pitch(inputs[0]);
    const int64_t output_pitch = pixel_pitch(outputs[0]);
    const int64_t lines = inputs[0].shape[0] * window.output[0];
    const double area = static_cast<double>(window.kernel[0]) * static_cast<double>(window.kernel[1]);
    threads = threads_for(static_cast<double>(outputs[0].size()) * (2 * area + kCostOfElement), threads);
    return {[=, this, rows = spans_along(window, 0), columns = spans_along(window, 1)](const Frame& frame) {
      const int64_t line_pitch = window.input[1] * pitch;
      parallel_ranges(threads, lines, [&](int64_t first, int64_t end, int) {
        for (int64_t line = first; line < end; ++line) {
          const Span& row = rows[line % window.output[0]];
          const float* top = frame.input(0) + (line / window.output[0] * window.input[0] + row.first) * line_pitch;
          float* output = frame.output() + line * window.output[1] * output_pitch;
          for (const Span& column : columns) {
            pool_pixel({top + column.first * pitch, row.count, row.step * line_pitch, column.count, column.step * pitch,
                        channels},
                       row.divisor * column.divisor, output);
            output += output_pitch;
          }
        }
      });
    }};
  }

 private:
  /// The part of a window that is inside the input, along one axis.
  struct Span {
    int64_t first;
    int64_t count;
    int64_t step;
    float divisor;
  };

  std::vector<Span> spans_along(const Window& window, size_t axis) const {
    std::vector<Span> spans(window.output[axis]);
    const int64_t step = window.dilations[axis];
    for (int64_t i = 0; i < window.output[axis]; ++i) {
      const int64_t start = i * window.strides[axis] - window.pads_begin[axis];
      const StepRange inside = steps_inside(start, step, window.kernel[axis], window.input[axis]);
      const int64_t padded =
          std::min(window.kernel[axis], ceil_div(window.input[axis] + window.pads_end[axis] - start, step));
      spans[i] = {inside.count > 0 ? start + inside.first * step : 0, inside.count, inside.count > 1 ? step : 0,
                  static_cast<float>(counts_padding_ ? padded : inside.count)};
    }
    return spans;
  }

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
