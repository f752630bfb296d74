#pragma once

#include <cstdint>

#include "cpu/kernels/kernels.h"
#include "cpu/work.h"

namespace tenspeed::cpu {

/// With pairs, a depth is padded to a multiple of this.
inline int64_t depth_unit(const Kernels& kernels) { return (kernels.multiplies_tiles ? 4 : 2) * kPackedRun; }

/// The floats that a run of factors takes when packed.
inline int64_t packed_depth(const Kernels& kernels, int64_t depth) {
  return kernels.packs_pairs ? round_up(depth, depth_unit(kernels)) / 2 : depth;
}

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

  /// `may_pack` says that the tasks go through a `RowPacking`, as they must with pairs, and that each tap's packed
  /// depth suits it. Depth is counted in packed floats.
  GemmTiling(const Kernels& kernels, int64_t batches, int64_t rows, int64_t columns, int64_t depth, int threads,
             bool may_pack = false);

  int threads() const { return threads_; }
  int64_t task_count() const { return batches_ * row_blocks_ * column_blocks_; }
  Task task(int64_t index) const;
  int64_t most_rows() const { return most_rows_; }
  int64_t most_columns() const { return most_columns_; }
  /// The floats of a task's rows, if packing them pays; else 0.
  int64_t packed_rows_size() const { return packs_ ? most_rows_ * depth_ : 0; }

 private:
  int64_t batches_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t row_unit_;
  int64_t column_unit_;
  int threads_;
  bool packs_;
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

/// Multiplies the tasks of a tiling. Where it pays, a thread packs its rows once for all the tasks that share them, so
/// that a tile reads one stream of memory instead of one for each row.
class RowPacking {
 public:
  RowPacking(const GemmTiling& tiling, Workspace& workspace);

  /// Before the first task of each run.
  void forget(void* workspace) const;
  void multiply(const Kernels& kernels, const GemmBlock& block, const GemmTiling::Task& task, void* workspace,
                int thread) const;

 private:
  struct Place {
    int64_t batch;
    int64_t row;
  };

  int threads_;  // 0 if nothing is packed
  Workspace::Part<float> rows_;
  Workspace::Part<Place> places_;
};

}  // namespace tenspeed::cpu
