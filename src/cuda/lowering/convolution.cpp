#include <algorithm>

#include "cuda/engine/tuner.h"
#include "cuda/lowering/recipe.h"
#include "cuda/lowering/window.h"
#include "ops/fused.h"
#include "ops/support/transposed_window.h"
#include "ops/support/window_attributes.h"

namespace tenspeed::cuda {
namespace {

/// What the shape rule checks for a standard node.
bool fits(const Operation& op, Kernel::Inputs inputs, Operand& output) try {
  const Shape& x = inputs[0].shape;
  const Shape& w = inputs[1].shape;
  const int64_t groups = op.get_int("group", 1);
  if (x.size() != w.size() || groups < 1 || x[1] != w[1] * groups || w[0] % groups != 0) return false;
  const Shape kernel = spatial(w);
  if (op.has("kernel_shape") && !std::ranges::equal(op.get_ints("kernel_shape"), kernel)) return false;
  output = {inputs[0].dtype, image_sizes(x[0], w[0], resolve_window(op, spatial(x), kernel).output)};
  const auto lacks = [&](size_t i) { return i >= inputs.size() || !inputs[i].present(); };
  return (lacks(fused::kBiasInput) || inputs[fused::kBiasInput].shape == Shape{w[0]}) &&
         (lacks(fused::kResidualInput) || inputs[fused::kResidualInput].shape == output.shape);
} catch (const Error&) {
  return false;  // The body says what is wrong.
}

Product product_of(const Operation& op, const Arrays& arrays) {
  const Array& x = arrays.input(0);
  const Array& y = arrays.output();
  const Shape kernel = spatial(arrays.input(1).shape);
  const bool is_transposed = op.is("ConvTranspose");
  Window window = is_transposed ? forward_window(op, spatial(x.shape), spatial(y.shape), kernel)
                                : resolve_window(op, spatial(x.shape), kernel);
  if (is_transposed) std::swap(window.input, window.output);
  return {.a = x,
          .b = arrays.input(1),
          .c = y,
          .bias = along_axis(arrays.input(fused::kBiasInput), y.shape, 1),
          .residual = arrays.input(fused::kResidualInput),
          .epilogue = epilogue_of(op),
          .convolution = Convolution{window, op.get_int("group", 1), is_transposed}};
}

bool is_pointwise(const Product& product) {
  const auto& [window, groups, is_transposed] = *product.convolution;
  const auto all_are = [](const Shape& sizes, int64_t size) {
    return std::ranges::count(sizes, size) == std::ssize(sizes);
  };
  return groups == 1 && !is_transposed && all_are(window.kernel, 1) && all_are(window.strides, 1) &&
         window.input == window.output && satisfies(Layout::ChannelsLast, product.a.shape, product.a.strides);
}

Product as_matrices(Product product) {
  const int64_t pixels = product.c.size() / product.c.shape[1];
  for (Array* image : {&product.a, &product.c, &product.residual}) {
    if (image->present())
      *image = image->seen_as({pixels, image->shape[1]}, {pixel_pitch(image->shape, image->strides), 1});
  }
  product.bias = product.bias.seen_as(product.c.shape, {0, product.bias.strides[1]});
  product.b = product.b.seen_as({product.b.shape[1], product.b.shape[0]}, {product.b.strides[1], product.b.strides[0]});
  product.convolution.reset();
  product.is_of_convolution = true;
  return product;
}

}  // namespace

std::optional<Recipe> lower_convolution(const Node& node, const Lowering& lowering) {
  if (!fused::is(node.operation, fused::kConv) && !is_one_of(node, {"Conv", "ConvTranspose"})) return std::nullopt;
  need_product_types(node, fused::kResidualInput + 1);
  const std::optional<Dims>& weights = node.input(1)->type.dims;
  need(weights && weights->size() > 2 && weights->size() <= 2 + kMostWindowAxes, "it takes 1 to {} spatial axes",
       kMostWindowAxes);
  const auto prepare = [op = node.operation, lowering, step = lowering.tuner.add_step(node)](const Arrays& arrays) {
    const Product product = product_of(op, arrays);
    const Shape& w = product.b.shape;
    const bool is_depthwise = w[1] == 1 && w[0] == product.convolution->groups && !product.convolution->is_transposed;
    if (is_depthwise) return depthwise_launch(lowering.device, product);
    return lowering.tuner.choose(is_pointwise(product) ? as_matrices(product) : product, *step);
  };
  const auto layout = [](size_t input, Kernel::Inputs inputs) {
    // A few channels fill no vector, so an image is read as it comes.
    const bool has_many_channels = input == 0 && inputs[0].shape[1] > 4;
    return has_many_channels || input == fused::kResidualInput ? Layout::ChannelsLast : Layout::Any;
  };
  Recipe recipe{"convolution", prepare, Layout::ChannelsLast, layout};
  recipe.read_inputs = fused::kResidualInput + 1;
  if (node.body)
    recipe.accept = [op = node.operation](Kernel::Inputs inputs, Operand& output) { return fits(op, inputs, output); };
  return recipe;
}

}  // namespace tenspeed::cuda
