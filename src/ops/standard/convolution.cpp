#include "ops/registry.h"
#include "ops/support/convolve.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"
#include "ops/support/transposed_window.h"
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
