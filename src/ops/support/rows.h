#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>

#include "core/strided.h"

namespace tenspeed {

/// Walks a box in row-major order through up to three strided operands, a row at a time. Neighbouring axes are merged
/// wherever all operands allow it, so rows are as long as they can be. The box must not be empty.
///
///     do { use(rows.offset(0), rows.step(0), rows.length()); } while (rows.next());
class Rows {
 public:
  static constexpr size_t kMostOperands = 3;

  Rows(const Shape& shape, std::initializer_list<Strides> operands);

  int64_t length() const { return row_.size; }
  int64_t step(size_t operand) const { return row_.strides[operand]; }
  int64_t offset(size_t operand) const { return offsets_[operand]; }
  /// Returns false, back at the first row, after the last one.
  bool next();

 private:
  using PerOperand = std::array<int64_t, kMostOperands>;
  struct Axis {
    int64_t size = 1;
    int64_t index = 0;
    PerOperand strides = {};
  };

  SmallVector<Axis, 6> outer_;
  Axis row_;
  PerOperand offsets_ = {};
};

/// The strides that read a dense tensor as if it were broadcast to `target`.
inline Strides strides_within(const Shape& shape, const Shape& target) {
  return broadcast_strides(shape, dense_strides(shape), target);
}

/// A shape seen as [outer, size, inner] around one axis.
struct AxisSpan {
  AxisSpan(const Shape& shape, size_t axis)
      : outer(product(shape, 0, axis)), size(shape[axis]), inner(product(shape, axis + 1, shape.size())) {}

  int64_t outer;
  int64_t size;
  int64_t inner;
};

}  // namespace tenspeed
