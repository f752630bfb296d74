#include "ops/support/convolve.h"

#include <algorithm>

#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"
#include "ops/support/window_attributes.h"
#include "ops/support/window_runs.h"

namespace tenspeed {

std::optional<Shape> kernel_of(const Inference& node, size_t weights) {
  expect_least_rank(node, 0, "the input", 3);
  expect_rank(node, weights, "the weights", node.rank(0));
  const Dims& dims = node.dims(weights);
  const std::span<const int64_t> declared = node.op.get_ints("kernel_shape");
  if (declared.empty()) return to_shape(spatial(dims));
  Shape kernel(declared.begin(), declared.end());
  expect_dims(node, weights, "with this kernel_shape, the weights", image_sizes(dims[0], dims[1], to_dims(kernel)));
  return kernel;
}

Dims convolution_dims(const Inference& node, size_t weights) {
  const std::optional<Shape> kernel = kernel_of(node, weights);
  const Dims& x = node.dims(0);
  const Dims& w = node.dims(weights);
  const int64_t groups = node.op.get_int("group", 1);
  divide_evenly(w[0], groups, "for the groups, the output channels");
  require(!differ(x[1], w[1] * groups), "the input must have {} channels for the weights {} and group {}, got {}",
          w[1] * groups, w, groups, x);
  return image_sizes(x[0], w[0],
                     kernel ? window_output_dims(node.op, spatial(x), *kernel) : Dims(x.size() - 2, Dim::unknown()));
}

void fill_with_bias(const Tensor* bias, Tensor& y) {
  const int64_t channels = y.shape()[1];
  const int64_t area = element_count(spatial(y.shape()));
  dispatch(kProductTypes, y.dtype(), [&]<class T>() {
    for (int64_t plane = 0; plane * area < y.size(); ++plane) {
      std::fill_n(y.data<T>() + plane * area, area, bias != nullptr ? bias->data<T>()[plane % channels] : T{0});
    }
  });
}

void convolve_into(const Operation& operation, const Tensor& x, const Tensor& weights, const Tensor* bias, Tensor& y) {
  fill_with_bias(bias, y);
  if (x.size() == 0 || y.size() == 0) return;
  const Window window = resolve_window(operation, spatial(x.shape()), spatial(weights.shape()));
  const int64_t groups = operation.get_int("group", 1);
  const int64_t filters = weights.shape()[0] / groups;
  const int64_t channels = weights.shape()[1];
  const int64_t taps = element_count(window.kernel);
  const int64_t x_area = element_count(window.input);
  const int64_t y_area = element_count(window.output);
  dispatch(kFloats | TypeList<int32_t>(), y.dtype(), [&]<class T>() {
    for (int64_t part = 0; part < x.shape()[0] * groups; ++part) {
      const T* image = x.data<T>() + part * channels * x_area;
      const T* filter = weights.data<T>() + part % groups * filters * channels * taps;
      T* result = y.data<T>() + part * filters * y_area;
      for_each_run(window, [&](const WindowRun& run) {
        add_product<T>({filters, channels, run.length}, {filter + run.tap, channels * taps, taps},
                       {image + run.input, x_area, window.strides.back()}, {result + run.output, y_area});
      });
    }
  });
}

}  // namespace tenspeed
