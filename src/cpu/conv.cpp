#include "cpu/conv_algorithm.h"
#include "cpu/fused_epilogue.h"
#include "cpu/spatial.h"

namespace tenspeed::cpu {
namespace {

class Conv final : public Kernel {
 public:
  Conv(const Node& node, const Lowering& lowering)
      : kernels_(lowering.kernels), operation_(node.operation), epilogue_(node), is_fused_(node.body != nullptr) {
    const ConstantPtr& weights = node.input(1)->constant();
    const std::optional<Filter> filter = weights ? filter_of(operation_, weights->shape()) : std::nullopt;
    if (!filter || node.output() == nullptr) return;
    algorithm_ = choose_algorithm(kernels_, lowering.products(filter->group_inputs), operation_, weights->shape(),
                                  *filter, node.output());
    packed_ = packed_by(*algorithm_, weights, lowering);
  }

  std::string_view name() const override { return algorithm_ ? algorithm_->name() : "conv_packing_each_run"; }
  bool reads(size_t input) const override { return input == 1 ? !packed_ : input <= fused::kResidualInput; }
  bool may_decline() const override { return is_fused_ || !packed_; }

  bool accept(Inputs inputs, std::span<Operand> outputs) const override {
    const Operand& x = inputs[0];
    const Operand& weights = inputs[1];
    const std::optional<Filter> filter = filter_of(operation_, weights.shape);
    if (!filter || !is_float(x) || !is_float(weights)) return false;
    if (!is_fused_) return true;
    const std::optional<Shape> shape = convolved_shape(operation_, x.shape, weights.shape, *filter);
    if (shape) outputs[0] = {DType::Float32, *shape};
    return shape && epilogue_.fits(inputs, outputs[0], filter->outputs);
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    if (input == 0 && algorithm_ && algorithm_->copies_input()) return Layout::Any;
    return input == 0 || input == fused::kResidualInput ? Layout::ChannelsLast : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& x = inputs[0];
    const Shape& weights = inputs[1].shape;
    const ConvAlgorithmPtr algorithm = algorithm_ ? algorithm_
                                                  : choose_algorithm(kernels_, kernels_, operation_, weights,
                                                                     *filter_of(operation_, weights), nullptr);
    const Operand* residual = epilogue_.residual(inputs);
    ConvGeometry geometry{.batch = x.shape[0],
                          .window = with_rank(window_of(inputs), kSpatialAxes),
                          .input_strides = x.strides,
                          .input_pitch = pixel_pitch(x),
                          .output_pitch = pixel_pitch(outputs[0]),
                          .residual_pitch = residual != nullptr ? pixel_pitch(*residual) : 0};
    while (geometry.input_strides.size() < 2 + kSpatialAxes) {
      geometry.input_strides.insert(geometry.input_strides.begin() + 2, 0);
    }
    Workspace workspace;
    const auto packed_now = workspace.add<float>(packed_ ? 0 : algorithm->packed_size());
    ConvAlgorithm::Run run = algorithm->prepare(geometry, threads, workspace);
    return {[=, this, run = std::move(run), residual_pitch = geometry.residual_pitch](const Frame& frame) {
              if (!packed_) algorithm->pack(frame.inputs[1], packed_now.in(frame.workspace), threads);
              run({frame.input(0), packed_ ? packed_.get() : packed_now.in(frame.workspace), frame.output(),
                   epilogue_.in(frame, residual_pitch), frame.workspace});
            },
            workspace.bytes()};
  }

 private:
  Window window_of(Inputs inputs) const {
    return resolve_window(operation_, spatial(inputs[0].shape), spatial(inputs[1].shape));
  }

  const Kernels& kernels_;
  Operation operation_;
  NodeEpilogue epilogue_;
  bool is_fused_;
  ConvAlgorithmPtr algorithm_;  // null, like the next, unless the weights are constant
  PackedWeights packed_;
};

}  // namespace

KernelPtr lower_conv(const Node& node, const Lowering& lowering) {
  if (!node.operation.is("Conv") && !fused::is(node.operation, fused::kConv)) return nullptr;
  if (!may_be_float(node.input(0)) || !may_be_float(node.input(1)) || !has_moderate_window(node.operation))
    return nullptr;
  return std::make_shared<Conv>(node, lowering);
}

}  // namespace tenspeed::cpu
