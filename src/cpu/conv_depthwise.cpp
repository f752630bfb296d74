#include "cpu/conv_algorithm.h"
#include "cpu/gemm.h"
#include "ops/support/window_runs.h"

namespace tenspeed::cpu {
namespace {

class DepthwiseConv final : public ConvAlgorithm {
 public:
  using ConvAlgorithm::ConvAlgorithm;

  std::string_view name() const override { return "conv_depthwise"; }
  int64_t packed_size() const override { return cpu::packed_size(kernels_, filter_.taps, filter_.outputs); }

  void pack(const void* weights, float* packed, int /*threads*/) const override {
    kernels_.pack(weights, 1, filter_.taps, filter_.taps, filter_.outputs, packed, filter_.taps * kernels_.panel_width);
  }

  Run prepare(const ConvGeometry& geometry, int threads, Workspace& /*workspace*/) const override {
    const Window& window = geometry.window;
    const int64_t line_pitch = window.input[2] * geometry.input_pitch;
    const DepthwiseRow common{.row_step = window.dilations[1] * line_pitch,
                              .pixel_pitch = geometry.input_pitch,
                              .input_width = window.input[2],
                              .channels = filter_.outputs,
                              .panel_stride = filter_.taps * kernels_.panel_width,
                              .kernel_width = window.kernel[2],
                              .stride = window.strides[2],
                              .dilation = window.dilations[2],
                              .pad_left = window.pads_begin[2],
                              .output_pitch = geometry.output_pitch};
    const int64_t lines = geometry.batch * window.output[1];
    const int64_t width = window.output[2];
    threads = threads_for(
        static_cast<double>(lines * width * filter_.outputs) * (static_cast<double>(filter_.taps) + kCostOfElement),
        threads);
    // A one-dimensional convolution has too few lines to share out, so they are cut.
    const int64_t pieces = std::min(ceil_div(threads, lines), width);
    return [=, this](const ConvData& data) {
      parallel_ranges(threads, lines * pieces, [&](int64_t first, int64_t end, int) {
        for (int64_t index = first; index < end; ++index) {
          const int64_t line = index / pieces;
          const int64_t x = width * (index % pieces) / pieces;
          const int64_t y = line % window.output[1] * window.strides[1] - window.pads_begin[1];
          const StepRange inside = steps_inside(y, window.dilations[1], window.kernel[1], window.input[1]);
          DepthwiseRow row = common;
          row.input =
              data.input + (line / window.output[1] * window.input[1] + y) * line_pitch + inside.first * row.row_step;
          row.weights = data.weights + inside.first * row.kernel_width * kernels_.panel_width;
          row.kernel_rows = inside.count;
          row.pad_left -= x * row.stride;
          row.output = data.output + (line * width + x) * row.output_pitch;
          row.output_width = width * (index % pieces + 1) / pieces - x;
          row.epilogue = shifted(data.epilogue, line * width + x, 0);
          kernels_.depthwise(row);
        }
      });
    };
  }
};

}  // namespace

ConvAlgorithmPtr make_depthwise_conv(const Kernels& kernels, const Filter& filter) {
  return std::make_shared<DepthwiseConv>(kernels, filter);
}

}  // namespace tenspeed::cpu
