#pragma once

#include <cstdint>

#include "graph/dim.h"
#include "ops/dispatch.h"

namespace tenspeed {

constexpr auto kProductTypes = kFloats | TypeList<int32_t, int64_t, uint32_t, uint64_t>();

template <class T>
struct StridedMatrix {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;
};

struct ProductSize {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

/// `c += a @ b`, for the types in `kProductTypes`. Integers wrap around. Does not allocate.
template <class T>
void add_product(ProductSize size, StridedMatrix<const T> a, StridedMatrix<const T> b, StridedMatrix<T> c);

/// The dims of NumPy's `a @ b`. Throws if they cannot be multiplied.
Dims matmul_dims(const Dims& a, const Dims& b);

/// `y = a @ b`, for shapes that fit. `y` may have any shape of the right size.
void matmul_into(const Tensor& a, const Tensor& b, Tensor& y);

}  // namespace tenspeed
