#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/window_attributes.h"
#include "ops/support/window_runs.h"

namespace tenspeed {
namespace {

Shape kernel_attribute(const Operation& op) {
  const std::span<const int64_t> kernel = op.get_ints("kernel_shape");
  return {kernel.begin(), kernel.end()};
}

double norm_order(const Operation& op) {
  const double p = op.opset < 2 ? op.get_float("p", 2) : static_cast<double>(op.get_int("p", 2));
  require(p > 0, "p must be positive, got {}", p);
  return p;
}

void pool_shapes(Inference& node) {
  const bool is_byte = node.dtype(0) == DType::Int8 || node.dtype(0) == DType::UInt8;
  if (!is_byte || !node.op.is("MaxPool")) expect_float(node, 0, "the input");
  expect_least_rank(node, 0, "the input", 3);
  norm_order(node.op);
  const Dims& x = node.dims(0);
  const WindowAttributes window(node.op, x.size() - 2, kernel_attribute(node.op));
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t pad = std::max(window.pads_begin[axis], window.pads_end[axis]);
    require(pad < window.extent(axis), "a pad must be smaller than the window of {}, got {}", window.extent(axis), pad);
  }
  const Dims y = image_sizes(x[0], x[1], window_output_dims(node.op, spatial(x), window.kernel));
  node.set_dims(0, y);
  node.set_dims(1, y);
}

void global_pool_shapes(Inference& node) {
  expect_float(node, 0, "the input");
  expect_least_rank(node, 0, "the input", 2);
  norm_order(node.op);
  Dims y = node.dims(0);
  std::fill(y.begin() + 2, y.end(), 1);
  node.set_dims(0, y);
}

/// The elements of the input that one window covers.
struct Patch {
  int64_t first = 0;
  Shape counts;
  Strides steps;
  double padded_size = 1;  ///< counts the padding too, but not what ceil_mode adds beyond that

  template <class Visit>
  void for_each(const Visit& visit) const {
    if (std::ranges::find(counts, 0) != counts.end()) return;
    Shape row(counts.size() - 1, 0);
    do {
      const int64_t start = first + offset_of(row, steps);
      for (int64_t i = 0; i < counts.back(); ++i) visit(start + i * steps.back());
    } while (next_index(row, counts));
  }
};

Patch patch_at(const Window& window, const Strides& strides, const Shape& position, int64_t plane_start) {
  Patch patch{.first = plane_start};
  for (size_t axis = 0; axis < position.size(); ++axis) {
    const int64_t start = position[axis] * window.strides[axis] - window.pads_begin[axis];
    const int64_t dilation = window.dilations[axis];
    const StepRange inside = steps_inside(start, dilation, window.kernel[axis], window.input[axis]);
    if (inside.count > 0) patch.first += (start + inside.first * dilation) * strides[axis];
    patch.counts.push_back(inside.count);
    patch.steps.push_back(inside.count > 1 ? dilation * strides[axis] : 0);
    const int64_t room = window.input[axis] + window.pads_end[axis] - start;
    patch.padded_size *= static_cast<double>(std::min(window.kernel[axis], ceil_div(room, dilation)));
  }
  return patch;
}

/// Calls `visit(output offset, patch)` for each output element of a windowed or a global pool.
template <class Visit>
void for_each_patch(Call& call, const Visit& visit) {
  const Shape input = spatial(call.input(0).shape());
  const int64_t area = element_count(input);
  const int64_t count = call.output().size();
  if (!call.op.has("kernel_shape")) {
    for (int64_t i = 0; i < count; ++i) visit(i, Patch{i * area, {area}, {1}});
    return;
  }
  const Window window = resolve_window(call.op, input, kernel_attribute(call.op));
  const Strides strides = dense_strides(input);
  Shape position(input.size(), 0);
  for (int64_t i = 0, plane_start = 0; i < count; ++i) {
    visit(i, patch_at(window, strides, position, plane_start));
    if (!next_index(position, window.output)) plane_start += area;
  }
}

/// Where an element would lie if the spatial axes were in reverse order.
int64_t column_major_offset(int64_t offset, const Shape& shape) {
  int64_t reversed = 0;
  int64_t area = 1;
  for (size_t axis = shape.size(); axis-- > 2; offset /= shape[axis]) {
    reversed = reversed * shape[axis] + offset % shape[axis];
    area *= shape[axis];
  }
  return offset * area + reversed;
}

void max_pool(Call& call) {
  int64_t* indices = call.output_count() > 1 ? call.output(1).data<int64_t>() : nullptr;
  const bool column_major = call.op.get_bool("storage_order");
  dispatch(kFloats | TypeList<int8_t, uint8_t>(), call.input(0).dtype(), [&]<class T>() {
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    for_each_patch(call, [&](int64_t i, const Patch& patch) {
      int64_t best = -1;
      patch.for_each([&](int64_t at) {
        if (best < 0 || x[at] > x[best] || std::isnan(x[at])) best = at;
      });
      y[i] = best < 0 ? std::numeric_limits<T>::lowest() : x[best];
      if (indices == nullptr) return;
      indices[i] = column_major && best >= 0 ? column_major_offset(best, call.input(0).shape()) : best;
    });
  });
}

void average_pool(Call& call) {
  const bool counts_padding = call.op.get_bool("count_include_pad");
  dispatch(kFloats, call.input(0).dtype(), [&]<class T>() {
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    for_each_patch(call, [&](int64_t i, const Patch& patch) {
      double sum = 0;
      patch.for_each([&](int64_t at) { sum += x[at]; });
      const auto inside = static_cast<double>(product(patch.counts, 0, patch.counts.size()));
      y[i] = static_cast<T>(sum / (counts_padding ? patch.padded_size : inside));
    });
  });
}

void lp_pool(Call& call) {
  const double p = norm_order(call.op);
  dispatch(kFloats, call.input(0).dtype(), [&]<class T>() {
    const T* x = call.input(0).data<T>();
    T* y = call.output().data<T>();
    for_each_patch(call, [&](int64_t i, const Patch& patch) {
      double sum = 0;
      patch.for_each([&](int64_t at) { sum += std::pow(std::abs(x[at]), p); });
      y[i] = static_cast<T>(std::pow(sum, 1 / p));
    });
  });
}

}  // namespace

void register_pooling(OpRegistry& ops) {
  ops.add("MaxPool", {.outputs = {1, 2},
                      .attributes = "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
                      .types = [](Inference& node) { node.set_dtype(1, DType::Int64); },
                      .shapes = pool_shapes,
                      .compute = max_pool,
                      .widen = true});
  ops.add("AveragePool", {.attributes = "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
                          .shapes = pool_shapes,
                          .compute = average_pool,
                          .widen = true});
  ops.add("LpPool", {.attributes = "auto_pad ceil_mode dilations kernel_shape p pads strides",
                     .shapes = pool_shapes,
                     .compute = lp_pool,
                     .widen = true});
  ops.add("GlobalMaxPool", {.shapes = global_pool_shapes, .compute = max_pool, .widen = true});
  ops.add("GlobalAveragePool", {.shapes = global_pool_shapes, .compute = average_pool, .widen = true});
  ops.add("GlobalLpPool", {.attributes = "p", .shapes = global_pool_shapes, .compute = lp_pool, .widen = true});
}

}  // namespace tenspeed
