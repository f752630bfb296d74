#pragma once

#include <cstdint>

#include "core/check.h"
#include "ops/support/expect.h"

namespace tenspeed {

/// Counts a negative index from the end. Throws unless it is in [-size, size).
inline int64_t resolve_index(int64_t index, int64_t size) {
  require(index >= -size && index < size, "index {} is out of range for size {}", index, size);
  return index < 0 ? index + size : index;
}

inline void expect_indices(const Inference& node, size_t input) {
  expect_dtype(node, input, "the indices", {DType::Int32, DType::Int64});
}

/// Reads an int32 or int64 tensor.
class Indices {
 public:
  explicit Indices(const Tensor& tensor)
      : narrow_(tensor.dtype() == DType::Int32 ? tensor.data<int32_t>() : nullptr),
        wide_(tensor.dtype() == DType::Int32 ? nullptr : tensor.data<int64_t>()) {}

  int64_t operator[](int64_t i) const { return narrow_ != nullptr ? narrow_[i] : wide_[i]; }
  /// Element `i` as a position on an axis of that size.
  int64_t within(int64_t i, int64_t size) const { return resolve_index((*this)[i], size); }

 private:
  const int32_t* narrow_;
  const int64_t* wide_;
};

}  // namespace tenspeed
