#include "ops/support/matrix_product.h"

#include <algorithm>
#include <type_traits>

#include "core/strided.h"

namespace tenspeed {
namespace {

// A panel of `b` is small enough for the stack and the first cache, and a row of it for the vector registers. Summing
// by panels also keeps the rounding error of a long sum low.
constexpr int64_t kPanelDepth = 128;
constexpr int64_t kPanelWidth = 16;

template <class T>
void add_panel_product(ProductSize size, StridedMatrix<const T> a, StridedMatrix<const T> b, StridedMatrix<T> c) {
  T panel[kPanelDepth][kPanelWidth];
  for (int64_t k = 0; k < size.depth; ++k) {
    std::fill_n(panel[k], kPanelWidth, T{0});
    for (int64_t j = 0; j < size.columns; ++j) panel[k][j] = b.data[k * b.row_stride + j * b.column_stride];
  }
  for (int64_t i = 0; i < size.rows; ++i) {
    T sums[kPanelWidth] = {};
    for (int64_t k = 0; k < size.depth; ++k) {
      const T factor = a.data[i * a.row_stride + k * a.column_stride];
#pragma GCC unroll 16
      for (int64_t j = 0; j < kPanelWidth; ++j) sums[j] += factor * panel[k][j];
    }
    for (int64_t j = 0; j < size.columns; ++j) c.data[i * c.row_stride + j * c.column_stride] += sums[j];
  }
}

/// For one row, and columns of `b` that are contiguous: each is read once, so a panel would not repay its copy.
template <class T>
void add_dot_products(ProductSize size, StridedMatrix<const T> a, StridedMatrix<const T> b, StridedMatrix<T> c) {
  for (int64_t j = 0; j < size.columns; ++j) {
    const T* column = b.data + j * b.column_stride;
    T sums[kPanelWidth] = {};
    int64_t k = 0;
    for (; k + kPanelWidth <= size.depth; k += kPanelWidth) {
#pragma GCC unroll 16
      for (int64_t lane = 0; lane < kPanelWidth; ++lane) sums[lane] += a.data[k + lane] * column[k + lane];
    }
    T total = 0;
    for (; k < size.depth; ++k) total += a.data[k] * column[k];
    for (const T sum : sums) total += sum;
    c.data[j * c.column_stride] += total;
  }
}

/// The part of a matrix from one element on. Signed integers are read as unsigned ones, which may overflow.
template <class T>
auto wrapping_from(StridedMatrix<T> matrix, int64_t row, int64_t column) {
  using Element =
      typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;
  T* first = matrix.data + row * matrix.row_stride + column * matrix.column_stride;
  return StridedMatrix<Element>{reinterpret_cast<Element*>(first), matrix.row_stride, matrix.column_stride};
}

template <class Sizes>
Sizes batch_of(const Sizes& sizes) {
  return {sizes.begin(), sizes.end() - std::min<size_t>(sizes.size(), 2)};
}

}  // namespace

template <class T>
void add_product(ProductSize size, StridedMatrix<const T> a, StridedMatrix<const T> b, StridedMatrix<T> c) {
  if (size.rows == 0 || size.columns == 0) return;
  if (size.rows == 1 && a.column_stride == 1 && b.row_stride == 1) {
    return add_dot_products(size, wrapping_from(a, 0, 0), wrapping_from(b, 0, 0), wrapping_from(c, 0, 0));
  }
  for (int64_t k = 0; k < size.depth; k += kPanelDepth) {
    for (int64_t j = 0; j < size.columns; j += kPanelWidth) {
      add_panel_product({size.rows, std::min(kPanelDepth, size.depth - k), std::min(kPanelWidth, size.columns - j)},
                        wrapping_from(a, 0, k), wrapping_from(b, k, j), wrapping_from(c, 0, j));
    }
  }
}

template void add_product(ProductSize, StridedMatrix<const float>, StridedMatrix<const float>, StridedMatrix<float>);
template void add_product(ProductSize, StridedMatrix<const double>, StridedMatrix<const double>, StridedMatrix<double>);
template void add_product(ProductSize, StridedMatrix<const int32_t>, StridedMatrix<const int32_t>,
                          StridedMatrix<int32_t>);
template void add_product(ProductSize, StridedMatrix<const int64_t>, StridedMatrix<const int64_t>,
                          StridedMatrix<int64_t>);
template void add_product(ProductSize, StridedMatrix<const uint32_t>, StridedMatrix<const uint32_t>,
                          StridedMatrix<uint32_t>);
template void add_product(ProductSize, StridedMatrix<const uint64_t>, StridedMatrix<const uint64_t>,
                          StridedMatrix<uint64_t>);

Dims matmul_dims(const Dims& a, const Dims& b) {
  require(!a.empty() && !b.empty(), "the operands must have rank 1 or more, got {} and {}", a, b);
  const Dim& depth = b[b.size() == 1 ? 0 : b.size() - 2];
  require(!differ(a.back(), depth), "{} cannot be multiplied by {}: the inner sizes {} and {} differ", a, b, a.back(),
          depth);
  Dims result = broadcast(batch_of(a), batch_of(b));
  if (a.size() > 1) result.push_back(a[a.size() - 2]);
  if (b.size() > 1) result.push_back(b.back());
  return result;
}

void matmul_into(const Tensor& a, const Tensor& b, Tensor& y) {
  if (y.size() == 0) return;
  const int64_t rows = a.rank() > 1 ? a.shape()[a.rank() - 2] : 1;
  const int64_t depth = a.shape().back();
  const int64_t columns = b.rank() > 1 ? b.shape().back() : 1;
  const Shape a_batch = batch_of(a.shape());
  const Shape b_batch = batch_of(b.shape());
  Shape batch;
  for (const Dim& size : broadcast(to_dims(a_batch), to_dims(b_batch))) batch.push_back(size.value());
  const Strides a_strides = broadcast_strides(a_batch, dense_strides(a_batch), batch);
  const Strides b_strides = broadcast_strides(b_batch, dense_strides(b_batch), batch);
  dispatch(kProductTypes, y.dtype(), [&]<class T>() {
    T* result = y.data<T>();
    std::fill_n(result, y.size(), T{0});
    Shape index(batch.size(), 0);
    do {
      add_product<T>({rows, depth, columns}, {a.data<T>() + offset_of(index, a_strides) * rows * depth, depth},
                     {b.data<T>() + offset_of(index, b_strides) * depth * columns, columns}, {result, columns});
      result += rows * columns;
    } while (next_index(index, batch));
  });
}

}  // namespace tenspeed
