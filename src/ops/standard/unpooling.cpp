// Operators that put the contents of windows back into an image.

#include <algorithm>

#include "ops/registry.h"
#include "ops/support/complex_parts.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"
#include "ops/support/window_attributes.h"
#include "ops/support/window_runs.h"

namespace tenspeed {
namespace {

/// An input that lists `count` sizes.
Dims listed_sizes(const Inference& node, size_t input, std::string_view name, int64_t count) {
  expect_dtype(node, input, name, {DType::Int64});
  expect_dims(node, input, name, {count});
  const std::optional<Dims> sizes = node.contents(input);
  return sizes ? *sizes : Dims(count, Dim::unknown());
}

void max_unpool_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  expect_least_rank(node, 0, "the input", 3);
  expect_dtype(node, 1, "the indices", {DType::Int64});
  Dims y = node.dims(0);
  expect_dims(node, 1, "the indices", y);
  const std::span<const int64_t> kernel = node.op.get_ints("kernel_shape");
  const WindowAttributes window(node.op, y.size() - 2, Shape(kernel.begin(), kernel.end()));
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    y[axis + 2] =
        (y[axis + 2] - 1) * window.strides[axis] + (kernel[axis] - window.pads_begin[axis] - window.pads_end[axis]);
  }
  node.set_dims(0, node.has_input(2) ? listed_sizes(node, 2, "output_shape", node.rank(0)) : y);
}

void max_unpool(Call& call) {
  Tensor& y = call.output();
  dispatch(kFloats, y.dtype(), [&]<class T>() {
    std::ranges::fill(y.span<T>(), T{0});
    const T* x = call.input(0).data<T>();
    for (const int64_t index : call.input(1).span<int64_t>()) {
      require(index >= 0 && index < y.size(), "an index must be between 0 and {}, got {}", y.size() - 1, index);
      y.data<T>()[index] = *x++;
    }
  });
}

void col2im_shapes(Inference& node) {
  expect_rank(node, 0, "the input", 3);
  expect_rank(node, 1, "image_shape", 1);
  const Dim& rank = node.dims(1)[0];
  if (!rank.is_constant()) return;
  require(rank.value() > 0 && rank.value() <= kMostTrackedElements, "image_shape must have 1 to {} values, got {}",
          kMostTrackedElements, rank);
  const Dims& x = node.dims(0);
  const Dims image = listed_sizes(node, 1, "image_shape", rank.value());
  const Dims block = listed_sizes(node, 2, "block_shape", rank.value());
  if (const std::optional<Shape> kernel = to_shape(block)) {
    expect_dims(node, 0, "the input", {x[0], x[1], product(window_output_dims(node.op, image, *kernel))});
  }
  node.set_dims(0, image_sizes(x[0], divide_evenly(x[1], product(block), "for block_shape, axis 1"), image));
}

void col2im(Call& call) {
  Tensor result = real_parts(call.output());
  const int64_t parts = result.size() / call.output().size();
  const bool is_text = result.dtype() == DType::String;
  const DType dtype = is_text ? DType::String : is_floating(result.dtype()) ? DType::Float64 : DType::UInt64;
  const Tensor x = convert(real_parts(call.input(0)), dtype);
  Tensor y = Tensor::zeros(dtype, result.shape());
  const Window window = resolve_window(call.op, spatial(call.output().shape()), to_ints(call.input(2)));
  const int64_t area = element_count(window.input);
  const int64_t taps = element_count(window.kernel);
  dispatch(TypeList<double, uint64_t, std::string>(), dtype, [&]<class T>() {
    for_each_run(window, [&](const WindowRun& run) {
      for (int64_t plane = 0; plane * area < call.output().size(); ++plane) {
        const T* from = x.data<T>() + ((plane * taps + run.tap) * x.shape()[2] + run.output) * parts;
        T* to = y.data<T>() + (plane * area + run.input) * parts;
        for (int64_t i = 0; i < run.length * parts; ++i) {
          to[i / parts * window.strides.back() * parts + i % parts] += from[i];
        }
      }
    });
  });
  is_text ? copy_all(y, result) : convert_into(y, result);
}

}  // namespace

void register_unpooling(OpRegistry& ops) {
  ops.add("MaxUnpool", {.since = 9,
                        .inputs = {2, 3},
                        .attributes = "kernel_shape pads strides",
                        .shape_inputs = {2},
                        .shapes = max_unpool_shapes,
                        .compute = max_unpool,
                        .widen = true});
  ops.add("Col2Im", {.since = 18,
                     .inputs = {3},
                     .attributes = "dilations pads strides",
                     .shape_inputs = {1, 2},
                     .shapes = col2im_shapes,
                     .compute = col2im});
}

}  // namespace tenspeed
