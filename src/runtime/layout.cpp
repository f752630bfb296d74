#include "runtime/layout.h"

#include <cstdlib>
#include <optional>

namespace tenspeed {
namespace {

/// The even distance between the dense runs along `inner`, if there is one.
std::optional<int64_t> pitch_around(size_t inner, const Shape& shape, const Strides& strides) {
  if (shape[inner] != 1 && strides[inner] != 1) return std::nullopt;
  int64_t pitch = shape[inner];
  int64_t runs = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (axis == inner || shape[axis] == 1) continue;
    if (runs == 1) pitch = strides[axis];
    if (strides[axis] != pitch * runs) return std::nullopt;
    runs *= shape[axis];
  }
  return pitch >= shape[inner] ? std::optional(pitch) : std::nullopt;
}

}  // namespace

bool satisfies(Layout layout, const Shape& shape, const Strides& strides) {
  if (shape.empty() || product(shape, 0, shape.size()) == 0) return true;
  switch (layout) {
    case Layout::Dense:
      return is_dense(shape, strides);
    case Layout::Rows:
      return pitch_around(shape.size() - 1, shape, strides).has_value();
    case Layout::InnerDense:
      return shape.back() == 1 || strides.back() == 1;
    case Layout::ChannelsLast:
      return pitch_around(1, shape, strides).has_value();
    case Layout::Any:
      break;
  }
  return true;
}

Strides packed_strides(Layout layout, const Shape& shape) {
  Strides strides = dense_strides(shape);
  if (layout != Layout::ChannelsLast) return strides;
  strides[1] = 1;
  for (size_t axis = 2; axis < shape.size(); ++axis) strides[axis] *= shape[1];
  return strides;
}

Strides packed_strides_like(const Shape& shape, const Shape& model_shape, const Strides& model_strides) {
  // Axes that the model says nothing about keep their places; the others are sorted among themselves.
  Shape order(shape.size());
  Shape places;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    order[axis] = static_cast<int64_t>(axis);
    if (model_shape[axis] != 1 && model_strides[axis] != 0) places.push_back(order[axis]);
  }
  const auto stride_at = [&](size_t i) { return std::abs(model_strides[order[places[i]]]); };
  for (size_t i = 1; i < places.size(); ++i) {
    for (size_t j = i; j > 0 && stride_at(j - 1) < stride_at(j); --j) std::swap(order[places[j - 1]], order[places[j]]);
  }
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t place = shape.size(); place-- > 0;) {
    strides[order[place]] = stride;
    stride *= shape[order[place]];
  }
  return strides;
}

int64_t row_pitch(const Shape& shape, const Strides& strides) {
  return shape.empty() ? 1 : pitch_around(shape.size() - 1, shape, strides).value_or(shape.back());
}

int64_t pixel_pitch(const Shape& shape, const Strides& strides) {
  return pitch_around(1, shape, strides).value_or(shape[1]);
}

bool same_placement(const Shape& shape, const Strides& a, const Strides& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

}  // namespace tenspeed
