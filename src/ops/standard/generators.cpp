// The operators that make a tensor from a description.

#include <algorithm>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/rows.h"
#include "ops/support/rules.h"
#include "ops/support/scalar_math.h"

namespace tenspeed {
namespace {

const Tensor* fill_value(const Operation& operation) {
  return operation.has("value") ? &operation.get_tensor("value") : nullptr;
}

void constant_of_shape_types(Inference& node) {
  const Tensor* value = fill_value(node.op);
  node.set_dtype(0, value != nullptr ? value->dtype() : DType::Float32);
}

void constant_of_shape_shapes(Inference& node) {
  const Tensor* value = fill_value(node.op);
  if (value != nullptr) require(value->size() == 1, "the value must have one element, got {}", *value);
  const std::optional<Dims> dims = list_of(node, 0);
  if (!dims) return;
  require_sizes(*dims, "the shape");
  node.set_dims(0, *dims);
  if (value == nullptr || dims->size() > 1 || !(is_integer(value->dtype()) || value->dtype() == DType::Bool)) return;
  const Dim length = product(*dims);
  if (length.is_constant() && length.value() <= kMostTrackedElements) {
    node.set_contents(0, Dims(length.value(), int_at(*value)));
  }
}

Dim float_range_length(const Inference& node) {
  if (node.constant(0) == nullptr || node.constant(1) == nullptr || node.constant(2) == nullptr) return Dim::unknown();
  const double start = double_at(*node.constant(0));
  const double limit = double_at(*node.constant(1));
  const double delta = double_at(*node.constant(2));
  // Rounding the distance to the inputs' precision gives the lengths that exporters saw.
  const double distance = node.dtype(0) == DType::Float64 ? limit - start : static_cast<float>(limit - start);
  const double length = std::ceil(distance / delta);
  require(delta != 0 && length < 0x1p62, "the range from {} to {} by {} has no end", start, limit, delta);
  return length > 0 ? static_cast<int64_t>(length) : 0;
}

Dim integer_range_length(const Dim& start, const Dim& limit, const Dim& delta) {
  require(delta != 0, "delta must not be 0");
  if (!delta.is_constant()) return Dim::unknown();
  const int64_t step = delta.value();
  const Dim& low = step > 0 ? start : limit;
  const Dim& high = step > 0 ? limit : start;
  if (!low.is_constant() || !high.is_constant())
    return ceil_div(max(high - low, 0), (step > 0 ? delta : delta * -1).value());
  if (high.value() <= low.value()) return 0;
  const uint64_t distance = static_cast<uint64_t>(high.value()) - static_cast<uint64_t>(low.value());
  const uint64_t steps = (distance - 1) / static_cast<uint64_t>(scalar::kAbs(step));
  require(steps < uint64_t{1} << 62, "the range from {} to {} by {} is too long", start, limit, delta);
  return static_cast<int64_t>(steps) + 1;
}

void range_shapes(Inference& node) {
  require_same_dtype(node);
  for (size_t i = 0; i < 3; ++i) expect_one_element(node, i, "each of start, limit and delta");
  if (is_floating(node.dtype(0))) return node.set_dims(0, {float_range_length(node)});
  const Dim start = scalar_of(node, 0, "start");
  const Dim delta = scalar_of(node, 2, "delta");
  const Dim length = integer_range_length(start, scalar_of(node, 1, "limit"), delta);
  node.set_dims(0, {length});
  if (!length.is_constant() || length.value() > kMostTrackedElements) return;
  Dims contents;
  for (int64_t i = 0; i < length.value(); ++i) contents.push_back(i == 0 ? start : contents.back() + delta);
  node.set_contents(0, std::move(contents));
}

void range(Call& call) {
  dispatch(kFloats | kSignedInts, call.output().dtype(), [&]<class T>() {
    using Wide = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
    const auto start = static_cast<Wide>(*call.input(0).data<T>());
    const auto delta = static_cast<Wide>(*call.input(2).data<T>());
    Wide i = 0;
    for (T& y : call.output().span<T>()) y = static_cast<T>(start + i++ * delta);
  });
}

void eye_like_shapes(Inference& node) {
  expect_rank(node, 0, "the input", 2);
  same_dims_as_input(node);
}

void eye_like(Call& call) {
  Tensor& y = call.output();
  const int64_t rows = y.shape()[0];
  const int64_t columns = y.shape()[1];
  const int64_t shift = std::clamp(call.op.get_int("k", 0), -rows, columns);
  uint64_t bytes = 0;
  require(size_of(y.dtype()) <= sizeof bytes, "the output must be of a real number type, got {}", y.dtype());
  Tensor one = Tensor::borrow(y.dtype(), {}, &bytes);
  fill_number(one, 1);
  fill_all(y);
  for (int64_t row = std::max<int64_t>(-shift, 0); row < std::min(rows, columns - shift); ++row) {
    copy_run(one, 0, y, row * columns + row + shift, 1);
  }
}

size_t one_hot_axis(const Operation& operation, int64_t index_rank) {
  return resolve_axis(operation.get_int("axis", -1), index_rank + 1);
}

void one_hot_shapes(Inference& node) {
  expect_one_element(node, 1, "depth");
  require(!differ(product(node.dims(2)), 2), "the values must be [off, on], got {}", node.type(2));
  Dim depth = is_integer(node.dtype(1)) ? scalar_of(node, 1, "depth") : Dim::unknown();
  if (node.constant(1) != nullptr) depth = int_at(*node.constant(1));
  require_sizes({depth}, "the depth");
  Dims dims = node.dims(0);
  dims.insert(dims.begin() + one_hot_axis(node.op, node.rank(0)), depth);
  node.set_dims(0, std::move(dims));
}

void one_hot(Call& call) {
  const Tensor& indices = call.input(0);
  const Tensor& values = call.input(2);
  Tensor& y = call.output();
  const auto [outer, depth, inner] = AxisSpan(y.shape(), one_hot_axis(call.op, indices.rank()));
  const bool counts_from_end = call.op.opset >= 11 && indices.dtype() != DType::UInt64;
  fill_all(y, &values);
  for (int64_t i = 0; i < indices.size(); ++i) {
    int64_t index = int_at(indices, i);
    if (index < 0 && counts_from_end) index += depth;
    if (index >= 0 && index < depth) copy_run(values, 1, y, (i / inner * depth + index) * inner + i % inner, 1);
  }
}

}  // namespace

void register_generators(OpRegistry& ops) {
  ops.add("ConstantOfShape", {.since = 9,
                              .attributes = "value",
                              .shape_inputs = {0},
                              .types = constant_of_shape_types,
                              .shapes = constant_of_shape_shapes,
                              .compute = [](Call& call) { fill_all(call.output(), fill_value(call.op)); }});
  ops.add("Range", {.since = 11,
                    .inputs = {3},
                    .attributes = "stash_type",
                    .shape_inputs = {0, 1, 2},
                    .shapes = range_shapes,
                    .compute = range,
                    .widen = true});
  ops.add("EyeLike", {.since = 9,
                      .attributes = "dtype k",
                      .types = dtype_attribute_or_input,
                      .shapes = eye_like_shapes,
                      .compute = eye_like});
  ops.add("OneHot", {.since = 9,
                     .inputs = {3},
                     .attributes = "axis",
                     .shape_inputs = {1},
                     .types = [](Inference& node) { node.set_dtype(0, node.dtype(2)); },
                     .shapes = one_hot_shapes,
                     .compute = one_hot});
}

}  // namespace tenspeed
