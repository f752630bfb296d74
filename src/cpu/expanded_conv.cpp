#include "cpu/conv_algorithm.h"
#include "cpu/fused_epilogue.h"
#include "cpu/gemm.h"
#include "cpu/spatial.h"

namespace tenspeed::cpu {
namespace {

// A band's input, one expanded panel of it and its results together take about this much of the L2 cache.
constexpr int64_t kBandFloats = 80'000;

/// Expands a band of lines for one panel of channels at a time, and convolves that at once.
class ExpandedConv final : public Kernel {
 public:
  ExpandedConv(const Node& node, const Lowering& lowering)
      : kernels_(lowering.kernels),
        operation_(node.operation),
        epilogue_(node),
        expansion_activation_(fused::get_activation(node.operation, fused::kExpansion)),
        has_expansion_bias_(node.input(fused::kExpansionBiasInput) != nullptr) {
    const ConstantPtr& expansion = node.input(fused::kExpansionWeightsInput)->constant();
    const ConstantPtr& depthwise = node.input(1)->constant();
    channels_ = expansion->shape()[0];
    inputs_ = expansion->shape()[1];
    kernel_ = spatial(depthwise->shape());
    expansion_ = packed_by(*make_gemm_conv(kernels_, {channels_, inputs_, 1, 1}), expansion, lowering);
    depthwise_ =
        packed_by(*make_depthwise_conv(kernels_, {channels_, 1, channels_, element_count(kernel_)}, kernel_[1]),
                  depthwise, lowering);
  }

  std::string_view name() const override { return "conv_expanded"; }
  bool reads(size_t input) const override {
    return input == 0 || input == fused::kBiasInput || input == fused::kExpansionBiasInput;
  }
  bool may_decline() const override { return true; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Operand& x = inputs[0];
    if (!is_float(x) || x.rank() != 4 || x.shape[1] != inputs_ || x.size() == 0) return false;
    const std::span<const int64_t> declared = operation_.get_ints("kernel_shape");
    if (!declared.empty() && !std::ranges::equal(declared, kernel_)) return false;
    const Operand* bias = optional_operand(inputs, fused::kExpansionBiasInput);
    if (bias != nullptr && (!is_float(*bias) || bias->shape != Shape{channels_})) return false;
    const Shape map = resolve_window(operation_, spatial(x.shape), kernel_).output;
    outputs[0] = {DType::Float32, {x.shape[0], channels_, map[0], map[1]}};
    return epilogue_.fits(inputs, outputs[0], channels_);
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    return input == 0 ? Layout::ChannelsLast : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Window window = resolve_window(operation_, spatial(inputs[0].shape), kernel_);
    const Maps maps{sliding_axis(window, 0), sliding_axis(window, 1), pixel_pitch(inputs[0]), pixel_pitch(outputs[0])};
    const SlidingAxis& y = maps.y;
    const int64_t width = kernels_.panel_width;
    const int64_t panels = ceil_div(channels_, width);
    threads = threads_for(static_cast<double>(inputs[0].size()) * static_cast<double>(channels_), threads);
    // Neighbouring bands both expand the lines that they share, so bands are much taller than those.
    const int64_t shared_lines = std::max<int64_t>(reach(y, 1) - y.stride, 0);
    const int64_t line_floats = y.stride * maps.x.input * (inputs_ + width) + maps.x.output * 2 * width;
    const int64_t most_lines = std::max({kBandFloats / line_floats, 8 * shared_lines / y.stride, int64_t{1}});
    int64_t bands = ceil_div(y.output, most_lines);
    if (bands > 1 || panels < 4 * threads) bands = std::min(round_up(bands, threads), y.output);
    Workspace workspace;
    const auto expanded =
        workspace.add<float>(std::min(reach(y, ceil_div(y.output, bands)), y.input) * maps.x.input * width, threads);
    const auto run = [=, this, batch = inputs[0].shape[0]](const Frame& frame) {
      parallel_for(threads, batch * bands * panels, [&](int64_t task, int thread) {
        const int64_t band = task / panels % bands;
        convolve(maps, frame, task / panels / bands, maps.y.output * band / bands, maps.y.output * (band + 1) / bands,
                 task % panels * width, expanded.in(frame.workspace, thread));
      });
    };
    return {run, workspace.bytes()};
  }

 private:
  struct Maps {
    SlidingAxis y;
    SlidingAxis x;
    int64_t input_pitch;
    int64_t output_pitch;
  };

  void convolve(const Maps& maps, const Frame& frame, int64_t image, int64_t first_line, int64_t end_line,
                int64_t channel, float* expanded) const {
    const int64_t width = kernels_.panel_width;
    const int64_t count = std::min(width, channels_ - channel);
    SlidingAxis y = part_of(maps.y, first_line, end_line - first_line);
    const int64_t top = std::clamp<int64_t>(-y.pad, 0, y.input);
    y.input = std::clamp(reach(y, y.output) - y.pad, top, y.input) - top;
    y.pad += top;
    const float* weights = expansion_.get() + channel * inputs_;
    multiply(kernels_,
             {.rows = y.input * maps.x.input,
              .columns = count,
              .depth = inputs_,
              .a = frame.input(0) + (image * maps.y.input + top) * maps.x.input * maps.input_pitch,
              .a_pitch = maps.input_pitch,
              .b = weights,
              .next_b = channel + width < channels_ ? weights + width * inputs_ : nullptr,
              .c = expanded,
              .c_pitch = count,
              .epilogue = {.bias = has_expansion_bias_ ? frame.input(fused::kExpansionBiasInput) + channel : nullptr,
                           .activation = expansion_activation_}});
    const int64_t pixel = (image * maps.y.output + first_line) * maps.x.output;
    kernels_.depthwise({.y = y,
                        .x = maps.x,
                        .channels = count,
                        .input = expanded,
                        .input_pitch = count,
                        .weights = depthwise_.get() + channel * element_count(kernel_),
                        .output = frame.output() + pixel * maps.output_pitch + channel,
                        .output_pitch = maps.output_pitch,
                        .epilogue = shifted(epilogue_.in(frame, 0), 0, channel)});
  }

  const Kernels& kernels_;
  Operation operation_;
  NodeEpilogue epilogue_;
  Activation expansion_activation_;
  bool has_expansion_bias_;
  int64_t inputs_ = 0;
  int64_t channels_ = 0;
  Shape kernel_;
  PackedWeights expansion_;
  PackedWeights depthwise_;
};

}  // namespace

KernelPtr lower_expanded_conv(const Node& node, const Lowering& lowering) {
  if (!fused::is(node.operation, fused::kExpandedConv) || !has_moderate_window(node.operation)) return nullptr;
  return std::make_shared<ExpandedConv>(node, lowering);
}

}  // namespace tenspeed::cpu
