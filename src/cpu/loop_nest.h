#pragma once

#include <span>
#include <vector>

#include "core/strided.h"

namespace tenspeed::cpu {

/// A walk over tensors of one shape and any strides, in the first one's memory order, cut into two-dimensional blocks.
class LoopNest {
 public:
  struct Block {
    int64_t outer;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
  };

  /// The shape must not be empty of elements. With `transposing`, the rows follow the second tensor's dense axis.
  LoopNest(const Shape& shape, std::span<const Strides> strides, int64_t block_elements, bool transposing = false);

  int64_t block_count() const { return outer_count_ * row_blocks_ * column_blocks_; }
  Block block(int64_t index) const;

  /// Where the block starts in that tensor.
  int64_t offset(const Block& block, size_t tensor) const;
  int64_t row_pitch(size_t tensor) const { return strides_[tensor][sizes_.size() - 2]; }
  int64_t column_step(size_t tensor) const { return strides_[tensor].back(); }

 private:
  Shape sizes_;  // the outer axes, then rows and columns
  std::vector<Strides> strides_;
  int64_t outer_count_ = 1;
  int64_t block_rows_ = 1;
  int64_t block_columns_ = 1;
  int64_t row_blocks_ = 1;
  int64_t column_blocks_ = 1;
};

}  // namespace tenspeed::cpu
