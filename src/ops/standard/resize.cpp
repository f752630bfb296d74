#include <vector>

#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/resize_axis.h"
#include "ops/support/rounding.h"

namespace tenspeed {
namespace {

/// Copies position `from` of an axis to position `to` of the same axis. A scalar source is repeated.
void copy_slice(const Tensor& source, int64_t from, Tensor& target, int64_t to, size_t axis) {
  Shape slice = target.shape();
  slice[axis] = 1;
  const Strides from_strides = source.rank() > 0 ? dense_strides(source.shape()) : Strides(slice.size(), 0);
  const Strides to_strides = dense_strides(target.shape());
  copy_view(slice, source, {from_strides, from * from_strides[axis]}, target, {to_strides, to * to_strides[axis]});
}

/// Interpolation needs float64; picking neighbours takes any type.
Tensor resample(const Tensor& x, size_t axis, int64_t size, const ResizeTaps& taps) {
  Shape shape = x.shape();
  shape[axis] = size;
  if (taps.width == 1) {
    Tensor y(x.dtype(), shape);
    for (int64_t i = 0; i < size; ++i) copy_slice(x, taps.sources[i], y, i, axis);
    return y;
  }
  Tensor y = Tensor::zeros(DType::Float64, shape);
  const int64_t inner = product(shape, axis + 1, shape.size());
  for (int64_t block = 0; block < product(shape, 0, axis); ++block) {
    for (int64_t tap = 0; tap < size * taps.width; ++tap) {
      const double weight = taps.weights[tap];
      if (weight == 0) continue;
      const double* from = x.data<double>() + (block * x.shape()[axis] + taps.sources[tap]) * inner;
      double* to = y.data<double>() + (block * size + tap / taps.width) * inner;
      for (int64_t i = 0; i < inner; ++i) to[i] += weight * from[i];
    }
  }
  return y;
}

Tensor extrapolation_value(const Operation& op, DType dtype) {
  Tensor result(dtype, {});
  Tensor value = Tensor::scalar<double>(op.get_float("extrapolation_value", 0));
  if (dtype != DType::String) round_into(value, result);
  return result;
}

void resize(Call& call) {
  Tensor x = call.input(0);
  Tensor& y = call.output();
  const Shape& input = call.input(0).shape();
  const Tensor* const inputs[] = {nullptr, call.optional_input(1), call.optional_input(2), call.optional_input(3)};
  std::vector<ResizeTaps> taps(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    taps[axis] = resize_taps(call.op, input, y.shape(), inputs, axis);
    if (taps[axis].width > 1) x = convert(x, DType::Float64);
  }
  // Shrinking first keeps each step no larger than the input or the output.
  for (const bool shrinking : {true, false}) {
    for (size_t axis = input.size(); axis-- > 0;) {
      if (taps[axis].identity || shrinking != (y.shape()[axis] < input[axis])) continue;
      x = resample(x, axis, y.shape()[axis], taps[axis]);
    }
  }
  if (x.dtype() == y.dtype()) {
    copy_all(x, y);
  } else {
    round_into(x, y);
  }
  for (size_t axis = 0; axis < input.size(); ++axis) {
    for (const int64_t i : taps[axis].extrapolated) copy_slice(extrapolation_value(call.op, y.dtype()), 0, y, i, axis);
  }
}

}  // namespace

void register_resize(OpRegistry& ops) {
  ops.add("Upsample", {.since = 7, .attributes = "mode scales", .shapes = resize_shapes, .compute = resize});
  Schema legacy{
      .since = 9, .inputs = {2}, .attributes = "mode", .shape_inputs = {1}, .shapes = resize_shapes, .compute = resize};
  ops.add("Upsample", legacy);
  legacy.since = 10;
  ops.add("Resize", legacy);
  ops.add("Resize", {.since = 11,
                     .inputs = {1, 4},
                     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
                     .shape_inputs = {1, 2, 3},
                     .shapes = resize_shapes,
                     .compute = resize});
}

}  // namespace tenspeed
