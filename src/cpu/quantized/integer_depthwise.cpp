#include "cpu/quantized/integer_depthwise.h"

#include <bit>

#include "core/convert.h"
#include "cpu/isa.h"
#include "cpu/quantized/integer_weights.h"

namespace tenspeed::cpu {
namespace {

constexpr int64_t kBandChannels = 64;
constexpr int64_t kBandFloats = 12 << 10;
// Fewer lines would convert the inputs that bands share too often.
constexpr int64_t kLeastBandLines = 4;
constexpr int64_t kPieceFloats = 4 << 10;
// So many products of 255 by 255 stay below 2^24.
constexpr int64_t kMostDepth = 258;

const Edge* weight_zeros(const Node& node) { return node.input(node.body ? fused::kWeightZerosInput : 3); }

}  // namespace

/// Some lines of one image's output, in some of its channels.
struct IntegerDepthwise::Band {
  int64_t image;
  int64_t line;
  int64_t lines;
  int64_t channel;
  int64_t channels;
  int64_t piece_lines;
  float* inputs;
  float* sums;
};

bool IntegerDepthwise::serves(const Node& node, const Lowering& lowering, const Filter& filter) {
  const Edge* zeros = weight_zeros(node);
  if (zeros != nullptr &&
      !(zeros->constant() && (zeros->constant()->size() == 1 || zeros->constant()->size() == filter.outputs))) {
    return false;
  }
  return is_depthwise(*quantized_kernels(lowering.kernels).floats, filter, node.input(1)->constant()->shape()) &&
         filter.taps * filter.group_inputs <= kMostDepth;
}

IntegerDepthwise::IntegerDepthwise(const Node& node, const Lowering& lowering, const Filter& filter)
    : kernels_(quantized_kernels(lowering.kernels)), stages_(node, kernels_), filter_(filter) {
  const Tensor& bytes = node.input(1)->constant()->tensor();
  Tensor weights = convert(bytes, DType::Float32);
  if (const Edge* edge = weight_zeros(node)) {
    const Tensor zeros = convert(edge->constant()->tensor(), DType::Float32);
    const int64_t run = weights.size() / zeros.size();
    for (int64_t i = 0; i < weights.size(); ++i) weights.data<float>()[i] -= zeros.data<float>()[i / run];
  }
  // Not from the store, as the weights alone do not settle it.
  const ConvAlgorithmPtr algorithm = make_depthwise_conv(*kernels_.floats, filter, bytes.shape().back());
  const std::shared_ptr<void> packed = allocate(algorithm->packed_size() * sizeof(float));
  algorithm->pack(weights.raw(), static_cast<float*>(packed.get()), 1);
  packed_ = std::static_pointer_cast<const float>(packed);
}

Launch IntegerDepthwise::prepare(const ConvGeometry& geometry, int threads) const {
  const SlidingAxis y = sliding_axis(geometry.window, 1);
  const SlidingAxis x = sliding_axis(geometry.window, 2);
  const int64_t width = std::min(kBandChannels, round_up(filter_.outputs, kernels_.floats->lanes));
  const int64_t slices = ceil_div(filter_.outputs, kBandChannels);
  const int64_t input_line = checked_multiply(std::max<int64_t>(x.input, 1), width);
  const int64_t bands = ceil_div(y.output, std::max(kBandFloats / input_line / y.stride, kLeastBandLines));
  const int64_t lines = ceil_div(y.output, bands);
  const int64_t piece_lines = std::clamp<int64_t>(kPieceFloats / checked_multiply(x.output, width), 1, lines);
  threads = threads_for(static_cast<double>(geometry.batch * y.output * x.output * filter_.outputs) *
                            (static_cast<double>(filter_.taps) + 2 * kCostOfElement),
                        threads);
  Workspace workspace;
  const auto floats = workspace.add<float>(checked_multiply(std::min(reach(y, lines), y.input), input_line), threads);
  const auto sums = workspace.add<float>(piece_lines * x.output * width, threads);
  const auto run = [=, this](const Frame& frame) {
    const IntegerStages::Inputs inputs = stages_.inputs_in(frame);
    parallel_for(threads, geometry.batch * bands * slices, [&](int64_t index, int thread) {
      const int64_t band = index / slices % bands;
      const int64_t line = y.output * band / bands;
      const int64_t channel = index % slices * kBandChannels;
      convolve({index / slices / bands, line, y.output * (band + 1) / bands - line, channel,
                std::min(kBandChannels, filter_.outputs - channel), piece_lines, floats.in(frame.workspace, thread),
                sums.in(frame.workspace, thread)},
               inputs, geometry, frame.outputs[0]);
    });
  };
  return {run, workspace.bytes()};
}

void IntegerDepthwise::convolve(const Band& band, const IntegerStages::Inputs& inputs, const ConvGeometry& geometry,
                                void* output) const {
  const Kernels& floats = *kernels_.floats;
  const SlidingAxis whole = sliding_axis(geometry.window, 1);
  const SlidingAxis x = sliding_axis(geometry.window, 2);
  const int64_t pitch = round_up(band.channels, floats.lanes);
  SlidingAxis y = part_of(whole, band.line, band.lines);
  const int64_t top = std::clamp<int64_t>(-y.pad, 0, whole.input);
  y.input = std::clamp(reach(y, band.lines) - y.pad, top, whole.input) - top;
  y.pad += top;
  const int64_t first_input = (band.image * whole.input + top) * x.input * geometry.input_pitch + band.channel;
  const bool is_signed = stages_.has_signed_input();
  kernels_.dequantize({static_cast<const uint8_t*>(inputs[0]) + first_input, geometry.input_pitch},
                      {band.inputs, pitch}, y.input * x.input, band.channels,
                      {1, stages_.input_zero(inputs) - (is_signed ? kSignBit : 0), is_signed});

  int32_t offsets[kBandChannels];
  int32_t zeros[kBandChannels];
  float scales[kBandChannels];
  float starts[kBandChannels];
  IntegerStages::Columns columns{offsets, zeros, scales};
  stages_.fill(inputs, band.channel, band.channels, 0, nullptr, columns);
  std::copy_n(offsets, band.channels, starts);

  const int64_t panel_stride = filter_.taps * filter_.group_inputs * floats.panel_width;
  for (int64_t line = 0; line < band.lines; line += band.piece_lines) {
    const SlidingAxis piece = part_of(y, line, std::min(band.piece_lines, band.lines - line));
    const int64_t pixels = piece.output * x.output;
    floats.depthwise({.y = piece,
                      .x = x,
                      .channels = band.channels,
                      .group_size = filter_.group_inputs,
                      .input = band.inputs,
                      .input_pitch = pitch,
                      .weights = packed_.get() + band.channel / floats.panel_width * panel_stride,
                      .panel_stride = panel_stride,
                      .output = band.sums,
                      .output_pitch = pitch,
                      .epilogue = {.bias = starts}});
    if (stages_.is_fused()) kernels_.scale_columns({band.sums, pitch}, pixels, band.channels, scales);
    for (int64_t pixel = 0; pixel < pixels && !stages_.is_fused(); ++pixel) {
      for (float& sum : std::span(band.sums + pixel * pitch, band.channels)) {
        sum = std::bit_cast<float>(static_cast<int32_t>(sum));
      }
    }
    stages_.finish(inputs, {band.sums, pitch}, (band.image * whole.output + band.line + line) * x.output, pixels,
                   band.channel, band.channels, output, {geometry.output_pitch, geometry.residual_pitch});
  }
}

}  // namespace tenspeed::cpu
