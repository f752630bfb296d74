#include "cpu/quantized/integer_depthwise.h"
#include "cpu/quantized/integer_gemm.h"
#include "cpu/spatial.h"

namespace tenspeed::cpu {
namespace {

class IntegerConv final : public Kernel {
 public:
  IntegerConv(const Node& node, const Lowering& lowering, const Filter& filter)
      : operation_(node.operation), filter_(filter) {
    if (IntegerDepthwise::serves(node, lowering, filter)) {
      stages_ = &depthwise_.emplace(node, lowering, filter).stages();
      return;
    }
    const int64_t depth = filter.taps * filter.group_inputs;
    const ByteMatrix group{.column_stride = depth, .channel_stride = filter.taps, .taps = filter.taps};
    stages_ = &gemm_.emplace(node, lowering, filter.groups, depth, filter.group_outputs(), group).stages();
  }

  std::string_view name() const override { return gemm_ ? "integer_conv" : "integer_depthwise"; }
  bool reads(size_t input) const override { return input != 1 && stages_->reads(input); }
  bool may_decline() const override { return stages_->is_fused(); }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    if (!stages_->is_fused()) return true;
    const std::optional<Shape> shape = convolved_shape(operation_, inputs[0].shape, inputs[1].shape, filter_);
    if (shape) outputs[0].shape = *shape;
    return shape && stages_->accept(inputs, outputs[0], 1);
  }

  Layout input_layout(size_t input, Inputs inputs) const override {
    return input == 0 || &inputs[input] == stages_->residual(inputs) ? Layout::ChannelsLast : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand* residual = stages_->residual(inputs);
    const Window window = resolve_window(operation_, spatial(inputs[0].shape), spatial(inputs[1].shape));
    const ConvGeometry geometry{.batch = inputs[0].shape[0],
                                .window = with_rank(window, kSpatialAxes),
                                .input_pitch = pixel_pitch(inputs[0]),
                                .output_pitch = pixel_pitch(outputs[0]),
                                .residual_pitch = residual != nullptr ? pixel_pitch(*residual) : 0};
    if (depthwise_) return depthwise_->prepare(geometry, threads);
    return gemm_->prepare({.rows = outputs[0].size() / filter_.outputs,
                           .input_pitch = geometry.input_pitch,
                           .pitches = {geometry.output_pitch, geometry.residual_pitch},
                           .patches = PatchRows(geometry.window, filter_.group_inputs, geometry.input_pitch)},
                          threads);
  }

 private:
  Operation operation_;
  Filter filter_;
  std::optional<IntegerGemm> gemm_;
  std::optional<IntegerDepthwise> depthwise_;
  const IntegerStages* stages_;  // of the one of those that there is
};

}  // namespace

KernelPtr lower_integer_conv(const Node& node, const Lowering& lowering) {
  if (!node.operation.is("ConvInteger") && !fused::is(node.operation, fused::kIntegerConv)) return nullptr;
  if (!IntegerStages::serves(node) || !node.input(1)->constant() || !has_moderate_window(node.operation))
    return nullptr;
  const std::optional<Filter> filter = filter_of(node.operation, node.input(1)->constant()->shape());
  return filter ? std::make_shared<IntegerConv>(node, lowering, *filter) : nullptr;
}

}  // namespace tenspeed::cpu
