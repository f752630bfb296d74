#include "cpu/lowering.h"
#include "cpu/spatial.h"
#include "cpu/work.h"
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
    if (!is_float(inputs[0]) || inputs[0].rank() != 4 || inputs[0].size() == 0 || outputs[0].size() == 0) return false;
    int64_t taps = 1;
    for (size_t axis = 0; axis < 4; ++axis) {
      const ResizeTaps along = taps_along(inputs, outputs[0], axis);
      if (!along.extrapolated.empty() || (axis < 2 && !along.identity)) return false;
      taps *= along.width;
    }
    return taps <= kMostTaps;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Shape& from = inputs[0].shape;
    const Shape& to = outputs[0].shape;
    const int64_t pitch = pixel_pitch(inputs[0]);
    const int64_t output_pitch = pixel_pitch(outputs[0]);
    threads = threads_for(static_cast<double>(outputs[0].size()) * kCostOfElement, threads);
    return {[=, this, ys = taps_along(inputs, outputs[0], 2),
             xs = taps_along(inputs, outputs[0], 3)](const Frame& frame) {
      parallel_ranges(threads, to[0] * to[2], [&](int64_t first, int64_t end, int) {
        for (int64_t line = first; line < end; ++line) {
          const float* image = frame.input(0) + line / to[2] * from[2] * from[3] * pitch;
          const int64_t y = line % to[2];
          for (int64_t x = 0; x < to[3]; ++x) {
            const float* pixels[kMostTaps];
            float weights[kMostTaps];
            int64_t count = 0;
            for (int64_t i = y * ys.width; i < (y + 1) * ys.width; ++i) {
              for (int64_t j = x * xs.width; j < (x + 1) * xs.width; ++j, ++count) {
                pixels[count] = image + (ys.sources[i] * from[3] + xs.sources[j]) * pitch;
                weights[count] = static_cast<float>(ys.weights[i] * xs.weights[j]);
              }
            }
            kernels_.weighted_sum(pixels, weights, count, to[1], frame.output() + (line * to[3] + x) * output_pitch);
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
  return is_resize && may_be_float(node.input(0)) ? std::make_shared<Resize>(node.operation, lowering.kernels)
                                                  : nullptr;
}

}  // namespace tenspeed::cpu
