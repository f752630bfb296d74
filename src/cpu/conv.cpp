#include "cpu/conv_algorithm.h"
#include "cpu/fused_epilogue.h"
#include "cpu/spatial.h"

namespace tenspeed::cpu {
namespace {

constexpr size_t kSpatialAxes = 3;

/// Of strides or dilations, if it is the same along all axes.
std::optional<int64_t> common_value(std::span<const int64_t> values) {
  if (values.empty()) return 1;
  return std::ranges::count(values, values[0]) == std::ssize(values) ? std::optional(values[0]) : std::nullopt;
}

/// Nothing for weights that are invalid, empty, or have more spatial axes than the algorithms know.
std::optional<Filter> filter_of(const Operation& operation, const Shape& weights) {
  const int64_t groups = operation.get_int("group", 1);
  if (weights.size() < 3 || weights.size() > 2 + kSpatialAxes || element_count(weights) == 0) return std::nullopt;
  if (groups < 1 || weights[0] % groups != 0) return std::nullopt;
  return Filter{weights[0], weights[1], groups, product(weights, 2, weights.size())};
}

/// The time for each pair of channels, in multiply-adds, of so many rows in all times so many matrices. Weights stream
/// from memory at about one for every 14 multiply-adds, which is what limits a small map.
double cost_of(int64_t matrices, int64_t rows) { return static_cast<double>(std::max(rows, 14 * matrices)); }

/// Null if the direct form is faster, as it more often is in bfloat16, which Winograd is too inexact for. `output` is
/// the expected size of the map.
const Winograd* choose_winograd(const Kernels& kernels, const Filter& filter, const Shape& output, int64_t stride,
                                int64_t dilation) {
  if (std::min(filter.group_inputs, filter.outputs) < 16) return nullptr;
  // Transforming a point costs about as much as 20 multiply-adds, once for each input and each output channel.
  const double overhead =
      1 + 20.0 / static_cast<double>(filter.group_inputs) + 20.0 / static_cast<double>(filter.outputs);
  // Each point is a product of its own, which takes as long to start as to do this many rows.
  constexpr int64_t kRowsToStart = 4;
  const Winograd* best = nullptr;
  double least = cost_of(9, 9 * output[0] * output[1]) / (kernels.packs_pairs ? 2 : 1);
  for (const Winograd* candidate : {&kernels.winograd2, &kernels.winograd4, &kernels.winograd4_strided}) {
    if (candidate->stride != stride) continue;
    const int64_t side = (candidate->tile - 1) * stride + 3;
    const int64_t tile = candidate->tile;
    const int64_t tiles = winograd_tiles(output[0], tile, dilation) * winograd_tiles(output[1], tile, dilation);
    const double cost = cost_of((tile + 2) * (tile + 2), side * side * (tiles + kRowsToStart)) * overhead;
    if (cost < least) best = candidate;
    least = std::min(least, cost);
  }
  return best;
}

/// Where the size is dynamic, a guess: networks halve their maps as they double their channels.
Shape expected_map(const Edge& output, const Filter& filter) {
  const int64_t guess = std::max<int64_t>(4096 / std::max(filter.outputs, filter.group_inputs), 4);
  Shape map{guess, guess};
  for (size_t axis = 0; axis < 2 && output.type.dims && output.type.dims->size() == 4; ++axis) {
    const Dim& dim = (*output.type.dims)[2 + axis];
    if (dim.is_constant()) map[axis] = std::min<int64_t>(dim.value(), 1024);
  }
  return map;
}

/// Without a `map`, the weights are packed in every run, which Winograd's transform would not repay.
ConvAlgorithmPtr choose_algorithm(const Kernels& kernels, const Kernels& products, const Operation& operation,
                                  const Shape& weights, const Filter& filter, const std::optional<Shape>& map) {
  const int64_t group_size = filter.group_inputs;
  const bool shares_vectors = group_size <= std::min<int64_t>(kernels.lanes, 4) && group_size != 3;
  if (filter.groups > 1 && shares_vectors && filter.group_outputs() == group_size && weights.size() <= 4) {
    return make_depthwise_conv(kernels, filter, weights.back());
  }
  if (filter.groups == 1 && group_size < 8 && filter.taps > 1 && weights.size() <= 4 &&
      common_value(operation.get_ints("dilations")) == 1) {
    return make_stem_conv(kernels, filter);
  }
  const std::optional<int64_t> stride = common_value(operation.get_ints("strides"));
  const std::optional<int64_t> dilation = common_value(operation.get_ints("dilations"));
  if (map && filter.groups == 1 && spatial(weights) == Shape{3, 3} && stride && dilation &&
      (dilation == 1 || (stride == 1 && *dilation > 1 && *dilation < std::ranges::min(*map) / 2))) {
    if (const Winograd* transforms = choose_winograd(products, filter, *map, *stride, *dilation)) {
      return make_winograd_conv(kernels, filter, *transforms);
    }
  }
  return make_gemm_conv(filter.groups == 1 ? products : kernels, filter);
}

class Conv final : public Kernel {
 public:
  Conv(const Node& node, const Lowering& lowering)
      : kernels_(lowering.kernels), operation_(node.operation), epilogue_(node), is_fused_(node.body != nullptr) {
    const ConstantPtr& weights = node.input(1)->constant();
    const std::optional<Filter> filter = weights ? filter_of(operation_, weights->shape()) : std::nullopt;
    if (!filter || node.output() == nullptr) return;
    algorithm_ = choose_algorithm(kernels_, lowering.products(filter->group_inputs), operation_, weights->shape(),
                                  *filter, expected_map(*node.output(), *filter));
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
    if (x.rank() != weights.rank() || x.shape[1] != filter->inputs()) return false;
    const std::span<const int64_t> declared = operation_.get_ints("kernel_shape");
    if (!declared.empty() && !std::ranges::equal(declared, spatial(weights.shape))) return false;
    const Shape map = window_of(inputs).output;
    outputs[0] = {DType::Float32, {x.shape[0], filter->outputs}};
    outputs[0].shape.append(map.begin(), map.end());
    return epilogue_.fits(inputs, outputs[0], filter->outputs);
  }

  Layout input_layout(size_t input, Inputs /*inputs*/) const override {
    if (input == 0 && algorithm_ && algorithm_->copies_input()) return Layout::Any;
    return input == 0 || input == fused::kResidualInput ? Layout::ChannelsLast : Layout::Dense;
  }
  Layout output_layout(Inputs /*inputs*/) const override { return Layout::ChannelsLast; }

  Launch prepare(Inputs inputs, Outputs outputs, int threads) const override {
    const Operand& x = inputs[0];
    const Shape& weights = inputs[1].shape;
    const ConvAlgorithmPtr algorithm =
        algorithm_ ? algorithm_
                   : choose_algorithm(kernels_, kernels_, operation_, weights, *filter_of(operation_, weights), {});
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
  if (!may_be_float(node.input(0)) || !may_be_float(node.input(1))) return nullptr;
  return std::make_shared<Conv>(node, lowering);
}

}  // namespace tenspeed::cpu
