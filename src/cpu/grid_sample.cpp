#include <cmath>

#include "cpu/lowering.h"
#include "cpu/spatial.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

/// Bilinear, in two dimensions, with zeros or the border beyond the image.
class GridSample final : public Kernel {
 public:
  GridSample(const Operation& operation, const Kernels& kernels)
      : kernels_(kernels),
        aligns_corners_(operation.get_bool("align_corners")),
        repeats_border_(operation.get_string("padding_mode", "zeros") == "border") {}

  std::string_view name() const override { return "grid_sample"; }
  bool may_decline() const override { return true; }
  bool accept(Inputs inputs, std::span<Operand> /*outputs*/) const override {
    return is_float(inputs[0]) && is_float(inputs[1]) && inputs[0].rank() == 4 && inputs[0].size() > 0;
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::ChannelsLast : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Image image{inputs[0].shape[1], inputs[0].shape[2], inputs[0].shape[3], pixel_pitch(inputs[0])};
    const int64_t area = outputs[0].shape[2] * outputs[0].shape[3];
    threads = threads_for(static_cast<double>(outputs[0].size()) * 2 * kCostOfElement, threads);
    return {[=, this, points = inputs[0].shape[0] * area, pitch = pixel_pitch(outputs[0])](const Frame& frame) {
      parallel_ranges(threads, points, [&](int64_t first, int64_t end, int) {
        for (int64_t point = first; point < end; ++point) {
          sample(image, frame.input(0) + point / area * image.height * image.width * image.pitch,
                 frame.input(1) + 2 * point, frame.output() + point * pitch);
        }
      });
    }};
  }

 private:
  struct Image {
    int64_t channels;
    int64_t height;
    int64_t width;
    int64_t pitch;
  };

  /// Only those with weight, so that an infinite neighbour stays out.
  struct Taps {
    int count = 0;
    int64_t places[2] = {};
    double weights[2] = {};
  };

  Taps along_axis(float coordinate, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    const double unit = (static_cast<double>(coordinate) + 1) / 2;
    const double position = aligns_corners_ ? unit * last : unit * (last + 1) - 0.5;
    if (std::isnan(position)) return {1, {0}, {position}};
    const double x = repeats_border_ ? std::clamp(position, 0.0, last) : std::clamp(position, -1.0, last + 1);
    const int64_t before = static_cast<int64_t>(x + 2) - 2;
    Taps taps;
    for (const int64_t place : {before, before + 1}) {
      taps.places[taps.count] = place;
      taps.weights[taps.count] = 1 - std::abs(x - static_cast<double>(place));
      if (place >= 0 && place < size && taps.weights[taps.count] > 0) ++taps.count;
    }
    return taps;
  }

  void sample(const Image& image, const float* input, const float* point, float* output) const {
    const Taps across = along_axis(point[0], image.width);
    const Taps down = along_axis(point[1], image.height);
    const float* pixels[4];
    float weights[4];
    int64_t count = 0;
    for (int y = 0; y < down.count; ++y) {
      for (int x = 0; x < across.count; ++x, ++count) {
        pixels[count] = input + (down.places[y] * image.width + across.places[x]) * image.pitch;
        weights[count] = static_cast<float>(down.weights[y] * across.weights[x]);
      }
    }
    if (count == 0) {
      std::fill_n(output, image.channels, 0.0F);
    } else {
      kernels_.weighted_sum(pixels, weights, count, image.channels, output);
    }
  }

  const Kernels& kernels_;
  bool aligns_corners_;
  bool repeats_border_;
};

}  // namespace

KernelPtr lower_grid_sample(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  if (!op.is("GridSample") || !may_be_float(node.input(0))) return nullptr;
  const std::string_view mode = op.get_string("mode", "linear");
  if ((mode != "linear" && mode != "bilinear") || op.get_string("padding_mode", "zeros") == "reflection")
    return nullptr;
  return std::make_shared<GridSample>(op, lowering.kernels);
}

}  // namespace tenspeed::cpu
