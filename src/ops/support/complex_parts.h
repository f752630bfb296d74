#pragma once

#include "tenspeed/tensor.h"

namespace tenspeed {

inline bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }

/// A complex tensor's own memory as real numbers, with a last axis of 2. Any other tensor stays as it is.
inline Tensor real_parts(const Tensor& x) {
  if (!is_complex(x.dtype())) return x;
  Shape shape = x.shape();
  shape.push_back(2);
  return Tensor::borrow(x.dtype() == DType::Complex64 ? DType::Float32 : DType::Float64, shape, x.raw(), x.owner());
}

}  // namespace tenspeed
