#include <cmath>

#include "cpu/lowering.h"
#include "cpu/spatial.h"
#include "cpu/work.h"

namespace tenspeed::cpu {
namespace {

/// Batch, instance and group normalisation: `(x - centre) * scale + shift`, with all three for each channel of each
/// sample. It keeps the layout that it finds.
class ChannelNorm final : public Kernel {
 public:
  ChannelNorm(const Operation& operation, const Kernels& kernels)
      : kernels_(kernels),
        has_statistics_(operation.is("BatchNormalization")),
        groups_(operation.get_int("num_groups", 0)),
        epsilon_(operation.get_float("epsilon", 1e-5F)) {}

  std::string_view name() const override { return "channel_norm"; }
  bool may_decline() const override { return true; }
  bool works_in_place() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> /*outputs*/) const override {
    const auto is_for_each_channel = [&](const Operand& p) {
      return is_float(p) && p.shape == Shape{inputs[0].shape[1]};
    };
    return is_float(inputs[0]) && inputs[0].rank() >= 2 && std::ranges::all_of(inputs.subspan(1), is_for_each_channel);
  }

  Layout input_layout(size_t input, Inputs inputs) const override {
    return input == 0 ? output_layout(inputs) : Layout::Dense;
  }
  Layout output_layout(Inputs inputs) const override {
    const Operand& x = inputs[0];
    return x.shape[1] > 1 && satisfies(Layout::ChannelsLast, x.shape, x.strides) ? Layout::ChannelsLast : Layout::Dense;
  }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& x = inputs[0];
    const bool channels_last = output_layout(inputs) == Layout::ChannelsLast;
    Workspace workspace;
    const int64_t count = x.shape[0] * x.shape[1];
    const Setup setup{.samples = x.shape[0],
                      .channels = x.shape[1],
                      .area = x.size() / count,
                      .line = x.rank() > 2 ? x.shape.back() : 1,
                      .input_pitch = channels_last ? pixel_pitch(x) : 0,
                      .output_pitch = channels_last ? pixel_pitch(outputs[0]) : 0,
                      .threads = threads_for(static_cast<double>(x.size()) * kCostOfElement, threads),
                      .centres = workspace.add<float>(count),
                      .scales = workspace.add<float>(count)};
    const auto run = [this, setup](const Frame& frame) {
      if (!has_statistics_) measure(setup, frame);
      make_coefficients(setup, frame);
      apply(setup, frame);
    };
    return {run, workspace.bytes()};
  }

 private:
  struct Setup {
    int64_t samples;
    int64_t channels;
    int64_t area;
    int64_t line;
    int64_t input_pitch;  ///< zero, like the next, if the channels come first
    int64_t output_pitch;
    int threads;
    Workspace::Part<float> centres;
    Workspace::Part<float> scales;
  };

  /// Leaves each channel's mean in `centres`, and its variance in `scales`.
  void measure(const Setup& s, const Frame& frame) const {
    const int64_t strip = s.input_pitch == 0 ? 1 : 4 * kernels_.lanes;
    const int64_t strips = ceil_div(s.channels, strip);
    const float share = 1 / static_cast<float>(s.area);
    parallel_ranges(s.threads, s.samples * strips, [&](int64_t first, int64_t end, int) {
      for (int64_t index = first; index < end; ++index) {
        const int64_t sample = index / strips;
        const int64_t channel = index % strips * strip;
        float* mean = s.centres.in(frame.workspace) + sample * s.channels + channel;
        float* variance = s.scales.in(frame.workspace) + sample * s.channels + channel;
        if (s.input_pitch == 0) {
          *mean = kernels_.sum(frame.input(0) + index * s.area, s.area) * share;
          *variance = kernels_.sum_of_squares(frame.input(0) + index * s.area, s.area, *mean) * share;
          continue;
        }
        const PixelPatch patch{frame.input(0) + sample * s.area * s.input_pitch + channel,
                               s.area / s.line,
                               s.line * s.input_pitch,
                               s.line,
                               s.input_pitch,
                               std::min(strip, s.channels - channel)};
        kernels_.patch_sum(patch, share, mean);
        kernels_.patch_sum_of_squares(patch, mean, share, variance);
      }
    });
  }

  void make_coefficients(const Setup& s, const Frame& frame) const {
    float* centres = s.centres.in(frame.workspace);
    float* scales = s.scales.in(frame.workspace);
    const int64_t size = groups_ > 0 ? s.channels / groups_ : 1;
    for (int64_t sample = 0; sample < s.samples; ++sample, centres += s.channels, scales += s.channels) {
      const float* means = has_statistics_ ? frame.input(3) : centres;
      const float* variances = has_statistics_ ? frame.input(4) : scales;
      for (int64_t first = 0; first < s.channels; first += size) {
        double mean = 0;
        double variance = 0;
        for (int64_t c = first; c < first + size; ++c) mean += means[c] / static_cast<double>(size);
        for (int64_t c = first; c < first + size; ++c) variance += variances[c] + (means[c] - mean) * (means[c] - mean);
        const double factor = 1 / std::sqrt(variance / static_cast<double>(size) + epsilon_);
        for (int64_t c = first; c < first + size; ++c) {
          centres[c] = static_cast<float>(mean);
          scales[c] = static_cast<float>(frame.input(1)[c] * factor);
        }
      }
    }
  }

  void apply(const Setup& s, const Frame& frame) const {
    const float* centres = s.centres.in(frame.workspace);
    const float* scales = s.scales.in(frame.workspace);
    const int64_t rows = s.input_pitch == 0 ? s.channels : s.area;
    parallel_ranges(s.threads, s.samples * rows, [&](int64_t first, int64_t end, int) {
      for (int64_t row = first, sample = first / rows; row < end; ++row) {
        if (row == (sample + 1) * rows) ++sample;
        if (s.input_pitch == 0) {
          kernels_.rescale(frame.input(0) + row * s.area, centres + row, scales + row,
                           frame.input(2) + row - sample * rows, 0, frame.output() + row * s.area, s.area);
        } else {
          kernels_.rescale(frame.input(0) + row * s.input_pitch, centres + sample * s.channels,
                           scales + sample * s.channels, frame.input(2), 1, frame.output() + row * s.output_pitch,
                           s.channels);
        }
      }
    });
  }

  const Kernels& kernels_;
  bool has_statistics_;
  int64_t groups_;
  float epsilon_;
};

}  // namespace

KernelPtr lower_channel_norm(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  const bool is_batch_norm = op.is("BatchNormalization") && op.opset >= 7 && !op.get_bool("training_mode");
  if (!is_batch_norm && !op.is("InstanceNormalization") && !op.is("GroupNormalization")) return nullptr;
  if (node.outputs().size() != 1 || !may_be_float(node.input(0))) return nullptr;
  return std::make_shared<ChannelNorm>(op, lowering.kernels);
}

}  // namespace tenspeed::cpu
