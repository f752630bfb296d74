#include "cpu/lowering.h"
#include "cpu/spatial.h"
#include "cpu/work.h"
#include "ops/fused_quantized.h"
#include "ops/support/resize_axis.h"

namespace tenspeed::cpu {
namespace {

// Cubic interpolation's 4 x 4. Antialiasing can need more.
constexpr int64_t kMostTaps = 16;

/// Resizes the height and width of a channels-last image.
class Resize final : public Kernel {
 public:
  Resize(const Operation& operation, const Kernels& kernels) : kernels_(kernels), operation_(operation) {}

  std::string_view name() const override { return "resize"; }
  bool may_decline() const override { return true; }
  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::ChannelsLast : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const bool is_bytes = fused::is_byte(inputs[0].dtype);
    if ((!is_float(inputs[0]) && !is_bytes) || inputs[0].rank() != 4 || inputs[0].size() == 0 || outputs[0].size() == 0)
      return false;
    int64_t taps = 1;
    for (size_t axis = 0; axis < 4; ++axis) {
      const ResizeTaps along = taps_along(inputs, outputs[0], axis);
      if (!along.extrapolated.empty() || (axis < 2 && !along.identity)) return false;
      taps *= along.width;
    }
    return taps <= (is_bytes ? 1 : kMostTaps);
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Shape& from = inputs[0].shape;
    const Shape& to = outputs[0].shape;
    const int64_t pitch = pixel_pitch(inputs[0]);
    const int64_t output_pitch = pixel_pitch(outputs[0]);
    threads = threads_for(static_cast<double>(outputs[0].size()) * kCostOfElement, threads);
    return {[=, this, is_bytes = fused::is_byte(inputs[0].dtype), ys = taps_along(inputs, outputs[0], 2),
             xs = taps_along(inputs, outputs[0], 3)](const Frame& frame) {
      parallel_ranges(threads, to[0] * to[2], [&](int64_t first, int64_t end, int) {
        for (int64_t line = first; line < end; ++line) {
          const int64_t image = line / to[2] * from[2] * from[3] * pitch;
          const int64_t y = line % to[2];
          for (int64_t x = 0; x < to[3]; ++x) {
            const int64_t output = (line * to[3] + x) * output_pitch;
            if (is_bytes) {
              const int64_t nearest = image + (ys.sources[y] * from[3] + xs.sources[x]) * pitch;
              std::copy_n(frame.input<uint8_t>(0) + nearest, to[1], frame.output<uint8_t>() + output);
              continue;
            }
            const float* pixels[kMostTaps];
            float weights[kMostTaps];
            int64_t count = 0;
            for (int64_t i = y * ys.width; i < (y + 1) * ys.width; ++i) {
              for (int64_t j = x * xs.width; j < (x + 1) * xs.width; ++j, ++count) {
                pixels[count] = frame.input(0) + image + (ys.sources[i] * from[3] + xs.sources[j]) * pitch;
                weights[count] = static_cast<float>(ys.weights[i] * xs.weights[j]);
              }
            }
            kernels_.weighted_sum(pixels, weights, count, to[1], frame.output() + output);
          }
        }
      });
    }};
  }

 private:
  ResizeTaps taps_along(Inputs inputs, const Operand& output, size_t axis) const {
    SmallVector<const Tensor*, 4> known;
    for (const Operand& input : inputs) known.push_back(input.known);
    return resize_taps(operation_, inputs[0].shape, output.shape, known, axis);
  }

  const Kernels& kernels_;
  Operation operation_;
};

}  // namespace

KernelPtr lower_resize(const Node& node, const Lowering& lowering) {
  const bool is_resize = node.operation.is("Resize") || node.operation.is("Upsample");
  if (!is_resize || (!may_be_float(node.input(0)) && !fused::is_bytes(node.input(0)))) return nullptr;
  return std::make_shared<Resize>(node.operation, lowering.kernels);
}

}  // namespace tenspeed::cpu
