#include "cpu/conv_algorithm.h"
#include "cpu/gemm.h"

namespace tenspeed::cpu {
namespace {

class DepthwiseConv final : public ConvAlgorithm {
 public:
  DepthwiseConv(const Kernels& kernels, const Filter& filter, int64_t kernel_width)
      : ConvAlgorithm(kernels, filter), kernel_width_(kernel_width), depth_(filter.taps * filter.group_inputs) {}

  std::string_view name() const override { return "conv_depthwise"; }
  int64_t packed_size() const override { return cpu::packed_size(kernels_, depth_, filter_.outputs); }

  void pack(const void* weights, float* packed, int /*threads*/) const override {
    for (int64_t row = 0; row < depth_; row += kernel_width_) {
      const int64_t run = row / kernel_width_;
      const int64_t first = run % filter_.group_inputs * filter_.taps + run / filter_.group_inputs * kernel_width_;
      kernels_.pack(static_cast<const std::byte*>(weights) + first * sizeof(float), 1, depth_, kernel_width_,
                    filter_.outputs, packed + row * kernels_.panel_width, depth_ * kernels_.panel_width);
    }
  }

  Run prepare(const ConvGeometry& geometry, int threads, Workspace& /*workspace*/) const override {
    const DepthwiseRows whole{.y = sliding_axis(geometry.window, 1),
                              .x = sliding_axis(geometry.window, 2),
                              .channels = filter_.outputs,
                              .group_size = filter_.group_inputs,
                              .input_pitch = geometry.input_pitch,
                              .panel_stride = depth_ * kernels_.panel_width,
                              .output_pitch = geometry.output_pitch};
    const int64_t lines = geometry.batch * whole.y.output;
    const int64_t width = whole.x.output;
    threads = threads_for(
        static_cast<double>(lines * width * filter_.outputs) * (static_cast<double>(depth_) + kCostOfElement), threads);
    // A one-dimensional convolution has too few lines to share out, so they are cut.
    const int64_t pieces = std::min(ceil_div(threads, lines), width);
    return [=, this](const ConvData& data) {
      parallel_ranges(threads, lines * pieces, [&](int64_t first, int64_t end, int) {
        for (int64_t index = first; index < end; ++index) {
          const int64_t line = index / pieces;
          const int64_t x = width * (index % pieces) / pieces;
          DepthwiseRows rows = whole;
          rows.y = part_of(whole.y, line % whole.y.output, 1);
          rows.x = part_of(whole.x, x, width * (index % pieces + 1) / pieces - x);
          rows.input = data.input + line / whole.y.output * whole.y.input * whole.x.input * whole.input_pitch;
          rows.weights = data.weights;
          rows.output = data.output + (line * width + x) * rows.output_pitch;
          rows.epilogue = shifted(data.epilogue, line * width + x, 0);
          kernels_.depthwise(rows);
        }
      });
    };
  }

 private:
  int64_t kernel_width_;
  int64_t depth_;
};

}  // namespace

ConvAlgorithmPtr make_depthwise_conv(const Kernels& kernels, const Filter& filter, int64_t kernel_width) {
  return std::make_shared<DepthwiseConv>(kernels, filter, kernel_width);
}

}  // namespace tenspeed::cpu
