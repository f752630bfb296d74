#include "cuda/lowering/window.h"

#include "cuda/lowering/recipe.h"
#include "ops/support/window_attributes.h"

namespace tenspeed::cuda {
namespace {

Launch slide(CudaDevice& device, std::string_view kind, const Product& work, WindowArguments arguments) {
  const Array& y = work.c;
  const size_t axes = y.rank() - 2;
  const auto of_pixel = [&](const Array& array, size_t first_axis, size_t channel_axis) {
    Array pixel = array.seen_as(y.shape, Strides(y.rank()));
    for (size_t axis = first_axis; axis < 2 && array.present(); ++axis)
      pixel.strides[axis] = array.strides[axis == 1 ? channel_axis : 0];
    return pixel;
  };
  std::vector<Array> operands{y, of_pixel(work.a, 0, 1), of_pixel(work.b, 1, 0), work.bias, work.residual};
  for (size_t axis = 2; axis < y.rank(); ++axis) operands.push_back(position_on(y.shape, axis));
  const int width = width_for(y.dtype);
  // The elements of a chunk must share their window.
  set_walk(arguments.walk, y.shape, operands, y.shape[1] > 1 ? width : 1);
  if (!work.a.has_vectors(1)) arguments.walk.vectors &= ~(1U << WindowArguments::kInput);
  if (!work.b.has_vectors(0)) arguments.walk.vectors &= ~(1U << WindowArguments::kWeights);
  set_window_axes(arguments.axes, work.convolution->window, work.a, work.b);
  const Function& function = device.function(
      kernel_source("window.cuh", "WindowArguments", kThreads,
                    format("slide<{}, Sliding::{}, {}, {}>(a);", type_name(y.dtype), kind, axes, width)));
  return launch_of(function, {ceil_div(arguments.walk.chunks, kThreads)}, arguments, operands);
}

}  // namespace

void set_window_axes(WindowAxis* axes, const Window& window, const Array& image, const Array& weights) {
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    // Positions in the padded image are counted in 32 bits.
    to_int(window.input[i] + window.pads_begin[i] + window.pads_end[i] + window.strides[i]);
    axes[i] = {.input = to_int(window.input[i]),
               .stride = to_int(window.strides[i]),
               .dilation = to_int(window.dilations[i]),
               .pad = to_int(window.pads_begin[i]),
               .pad_end = to_int(window.pads_end[i]),
               .output = divisor(window.output[i]),
               .kernel = divisor(window.kernel[i]),
               .input_step = image.strides[i + 2],
               .weight_step = weights.present() ? weights.strides[i + 2] : 0};
  }
}

Launch depthwise_launch(CudaDevice& device, const Product& product) {
  return slide(device, "Convolution", product, {.epilogue = product.epilogue});
}

std::optional<Recipe> lower_pool(const Node& node, const Lowering& lowering) {
  if (!is_one_of(node, {"AveragePool", "MaxPool"})) return std::nullopt;
  const Operation& op = node.operation;
  need_float(node.input(0));
  need(node.outputs().size() == 1, "it does not give indices");
  need(op.get_ints("kernel_shape").size() <= kMostWindowAxes, "it takes at most {} spatial axes", kMostWindowAxes);
  const auto prepare = [op, &device = lowering.device](const Arrays& arrays) {
    const std::span<const int64_t> kernel = op.get_ints("kernel_shape");
    const Window window = resolve_window(op, spatial(arrays.input(0).shape), {kernel.begin(), kernel.end()});
    return slide(device, op.is("MaxPool") ? "Max" : "Average",
                 {.a = arrays.input(0), .c = arrays.output(), .convolution = Convolution{window}},
                 {.counts_padding = op.get_bool("count_include_pad") ? 1 : 0});
  };
  return Recipe{"pool", prepare, Layout::ChannelsLast};
}

}  // namespace tenspeed::cuda
