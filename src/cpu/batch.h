#pragma once

#include <algorithm>
#include <optional>

#include "runtime/kernel.h"

namespace tenspeed::cpu {

/// The axes before a tensor's last two.
inline Shape batch_shape(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<size_t>(shape.size(), 2)};
}

/// NumPy's rule, or nothing if the shapes cannot match.
inline std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const int64_t x = a[a.size() - back];
    const int64_t y = b[b.size() - back];
    if (x != y && x != 1 && y != 1) return std::nullopt;
    result[result.size() - back] = x == 1 ? y : x;
  }
  return result;
}

/// A tensor as a batch of matrices, broadcast to a common batch shape.
class MatrixBatch {
 public:
  MatrixBatch() = default;
  /// `strides` are for the batch axes, then for rows and columns.
  MatrixBatch(Shape batch, const Strides& strides)
      : row_pitch(strides[batch.size()]), column_step(strides.back()), batch_(std::move(batch)), strides_(strides) {}

  static MatrixBatch of(const Operand& operand, const Shape& batch) {
    Shape whole = batch;
    whole.resize(batch.size() + 2);
    return {batch, broadcast_strides(operand.shape, operand.strides, whole)};
  }

  int64_t offset(int64_t index) const {
    int64_t offset = 0;
    for (size_t axis = batch_.size(); index != 0; index /= batch_[axis]) {
      --axis;
      offset += index % batch_[axis] * strides_[axis];
    }
    return offset;
  }

  int64_t row_pitch = 0;
  int64_t column_step = 0;

 private:
  Shape batch_;
  Strides strides_;
};

}  // namespace tenspeed::cpu
