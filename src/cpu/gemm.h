#pragma once

#include <cstdint>

#include "cpu/kernels/kernels.h"

namespace tenspeed::cpu {

/// The floats that a matrix takes when packed.
int64_t packed_size(const Kernels& kernels, int64_t depth, int64_t columns);

/// Cuts products into tasks, each a block of one result that stays in the L2 cache while it is summed.
class GemmTiling {
 public:
  struct Task {
    int64_t batch;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
  };

  GemmTiling(const Kernels& kernels, int64_t batches, int64_t rows, int64_t columns, int64_t depth, int threads);

  int threads() const { return threads_; }
  int64_t task_count() const { return batches_ * row_blocks_ * column_blocks_; }
  Task task(int64_t index) const;
  int64_t most_rows() const { return most_rows_; }
  int64_t most_columns() const { return most_columns_; }

 private:
  int64_t batches_;
  int64_t rows_;
  int64_t columns_;
  int64_t row_unit_;
  int64_t column_unit_;
  int threads_;
  int64_t row_blocks_;
  int64_t column_blocks_;
  int64_t most_rows_;
  int64_t most_columns_;
};

/// The task's part of a product that is described whole. With `a_rows`, those must be the task's rows already.
GemmBlock part_of(const Kernels& kernels, GemmBlock whole, const GemmTiling::Task& task);

/// Computes a block of any depth, in pieces that fit the caches. They depend on the depth alone, so that neither the
/// tiling nor the number of threads changes a bit of the result.
void multiply(const Kernels& kernels, const GemmBlock& block);

}  // namespace tenspeed::cpu
