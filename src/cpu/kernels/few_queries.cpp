// Attention for so few queries that packing the keys and values would cost more than it saves.

#include "cpu/kernels/batch.h"

namespace tenspeed::cpu::TENSPEED_ISA {

void dot_rows(const float* x, const float* matrix, int64_t rows, int64_t columns, float* products) {
  for (int64_t row = 0; row < rows; ++row, matrix += columns) {
    Vector sum = zero();
    for_each_vector(columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      sum = hn::MulAdd(access.load(x + i), access.load(matrix + i), sum);
    });
    products[row] = lane_sum(sum);
  }
}

void combine_rows(const float* factors, const float* matrix, int64_t rows, int64_t columns, float* sum) {
  for_each_batch(columns, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    typename decltype(access)::Values total = 0;
    for (int64_t row = 0; row < rows; ++row) {
      total = multiply_add(access.load(matrix + row * columns + i), factors[row], total);
    }
    access.store(total, sum + i);
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
