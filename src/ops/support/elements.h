#pragma once

// Moving elements without looking at them.

#include <array>
#include <cstddef>
#include <string>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// Calls `kernel.operator()<T>()` with a type that copies elements of `dtype`. `T{}` is zero, or the empty string.
template <class Kernel>
void dispatch_storage(DType dtype, Kernel&& kernel) {
  if (dtype == DType::String) return kernel.template operator()<std::string>();
  switch (size_of(dtype)) {
    case 1:
      return kernel.template operator()<std::array<std::byte, 1>>();
    case 2:
      return kernel.template operator()<std::array<std::byte, 2>>();
    case 4:
      return kernel.template operator()<std::array<std::byte, 4>>();
    case 8:
      return kernel.template operator()<std::array<std::byte, 8>>();
    default:
      return kernel.template operator()<std::array<std::byte, 16>>();
  }
}

template <class T>
const T* storage(const Tensor& tensor) {
  return static_cast<const T*>(tensor.raw());
}

template <class T>
T* storage(Tensor& tensor) {
  return static_cast<T*>(tensor.raw());
}

/// The tensors have one type, and the ranges are within them.
void copy_run(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count);
inline void copy_all(const Tensor& source, Tensor& target) { copy_run(source, 0, target, 0, source.size()); }

/// Sets all elements to the first of `value`, which has the same type, or to zero if that is null.
void fill_all(Tensor& target, const Tensor* value = nullptr);

/// The same with a number, converted to the target's type.
void fill_number(Tensor& target, float number);

/// A copy of `count` positions along an axis.
Tensor copy_part(const Tensor& source, size_t axis, int64_t first, int64_t count);

/// Writes `part` into `whole`, from position `first` of an axis on.
void place_part(const Tensor& part, Tensor& whole, size_t axis, int64_t first);

}  // namespace tenspeed
