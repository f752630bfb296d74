#pragma once

#include <cstdint>
#include <optional>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// For each axis, the distance between neighbours, in elements. It may be zero or negative.
using Strides = Shape;

/// Where a tensor's elements lie in the memory of another.
struct View {
  Strides strides;
  int64_t offset = 0;
};

Strides dense_strides(const Shape& shape);

/// Whether the elements lie in row-major order without gaps. The stride of an axis of size 1 never matters.
bool is_dense(const Shape& shape, const Strides& strides);

/// The strides that read a tensor as if it were broadcast to `target`, which it must be compatible with.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

/// The strides that give the same row-major sequence of elements the shape `target`, if there are any.
std::optional<Strides> reshape_strides(const Shape& shape, const Strides& strides, const Shape& target);

/// Copies a box of elements of any type, strings included. `shape` must fit both views.
void copy_view(const Shape& shape, const Tensor& source, const View& from, Tensor& target, const View& to);

/// Steps a row-major index. Returns false, with the index all zeros again, after the last one.
inline bool next_index(Shape& index, const Shape& shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

inline int64_t offset_of(const Shape& index, const Strides& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// The product of the sizes of the axes from `first` up to, but without, `last`.
inline int64_t product(const Shape& shape, size_t first, size_t last) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= shape[axis];
  return count;
}

}  // namespace tenspeed
