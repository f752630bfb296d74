#include <algorithm>

#include "ops/registry.h"
#include "ops/support/convolve.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"
#include "ops/support/window_attributes.h"
#include "ops/support/window_runs.h"

namespace tenspeed {
namespace {

void conv_shapes(Inference& node) {
  expect_same_floats(node);
  const Dims y = convolution_dims(node, 1);
  expect_dims(node, 2, "the bias", {y[1]});
  node.set_dims(0, y);
}

void conv(Call& call) { convolve_into(call.op, call.input(0), call.input(1), call.optional_input(2), call.output()); }

/// The size along one axis of a transposed convolution's result, before the padding is cut off.
Dim full_size(const Operation& op, const WindowAttributes& window, size_t axis, const Dim& input) {
  const Shape output_padding = window_attribute(op, "output_padding", window.kernel.size(), 0);
  return (input - 1) * window.strides[axis] + (window.extent(axis) + output_padding[axis]);
}

Dims transposed_dims(const Operation& op, const Dims& input, const Shape& kernel) {
  const WindowAttributes window(op, input.size(), kernel);
  const size_t given = op.get_ints("output_shape").size();
  // Some exporters list the batch and the channels too.
  if (given == input.size() + 2) return spatial(to_dims(window_attribute(op, "output_shape", given, 0)));
  if (given != 0) return to_dims(window_attribute(op, "output_shape", input.size(), 1));
  Dims output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Dim size = window.is_same_padded()
                         ? input[axis] * window.strides[axis]
                         : full_size(op, window, axis, input[axis]) - (window.pads_begin[axis] + window.pads_end[axis]);
    require(!size.is_constant() || size.value() >= 0, "the pads leave spatial axis {} with size {}", axis, size);
    output.push_back(size);
  }
  return output;
}

void conv_transpose_shapes(Inference& node) {
  expect_same_floats(node);
  const std::optional<Shape> kernel = kernel_of(node, 1);
  const Dims& x = node.dims(0);
  const Dims& w = node.dims(1);
  const int64_t groups = node.op.get_int("group", 1);
  require(!differ(x[1], w[0]), "the input must have {} channels for the weights {}, got {}", w[0], w, x);
  divide_evenly(w[0], groups, "for the groups, the input channels");
  expect_dims(node, 2, "the bias", {w[1] * groups});
  const Dims y = kernel ? transposed_dims(node.op, spatial(x), *kernel) : Dims(x.size() - 2, Dim::unknown());
  node.set_dims(0, image_sizes(x[0], w[1] * groups, y));
}

/// The window of the convolution that this one transposes: it slides over `y` and gives `x`.
Window forward_window(const Operation& op, const Shape& x, const Shape& y, const Shape& kernel) {
  WindowAttributes window(op, x.size(), kernel);
  if (window.is_same_padded() || !op.get_ints("output_shape").empty()) {
    for (size_t axis = 0; axis < x.size(); ++axis) {
      window.split_padding(axis, std::max<int64_t>((full_size(op, window, axis, x[axis]) - y[axis]).value(), 0));
    }
  }
  return {y, x, kernel, window.strides, window.dilations, window.pads_begin, window.pads_end};
}

void conv_transpose(Call& call) {
  const Tensor& x = call.input(0);
  const Tensor& weights = call.input(1);
  Tensor& y = call.output();
  fill_with_bias(call.optional_input(2), y);
  if (x.size() == 0) return;
  const Window window = forward_window(call.op, spatial(x.shape()), spatial(y.shape()), spatial(weights.shape()));
  const int64_t groups = call.op.get_int("group", 1);
  const int64_t channels = weights.shape()[0] / groups;
  const int64_t filters = weights.shape()[1];
  const int64_t taps = element_count(window.kernel);
  const int64_t x_area = element_count(window.output);
  const int64_t y_area = element_count(window.input);
  dispatch(kFloats, y.dtype(), [&]<class T>() {
    for (int64_t part = 0; part < x.shape()[0] * groups; ++part) {
      const T* image = x.data<T>() + part * channels * x_area;
      const T* filter = weights.data<T>() + part % groups * channels * filters * taps;
      T* result = y.data<T>() + part * filters * y_area;
      for_each_run(window, [&](const WindowRun& run) {
        add_product<T>({filters, channels, run.length}, {filter + run.tap, taps, filters * taps},
                       {image + run.output, x_area}, {result + run.input, y_area, window.strides.back()});
      });
    }
  });
}

}  // namespace

void register_convolution(OpRegistry& ops) {
  ops.add("Conv", {.inputs = {2, 3},
                   .attributes = "auto_pad dilations group kernel_shape pads strides",
                   .shapes = conv_shapes,
                   .compute = conv,
                   .widen = true});
  ops.add("ConvTranspose",
          {.inputs = {2, 3},
           .attributes = "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
           .shapes = conv_transpose_shapes,
           .compute = conv_transpose,
           .widen = true});
}

}  // namespace tenspeed
