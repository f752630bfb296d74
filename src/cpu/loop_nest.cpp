#include "cpu/loop_nest.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed::cpu {

LoopNest::LoopNest(const Shape& shape, std::span<const Strides> strides, int64_t block_elements, bool transposing)
    : strides_(strides.size()) {
  Shape order;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) order.push_back(static_cast<int64_t>(axis));
  }
  std::ranges::sort(order, [&](int64_t a, int64_t b) { return strides[0][a] > strides[0][b]; });
  for (const int64_t axis : order) {
    bool merges = !sizes_.empty();
    for (size_t t = 0; t < strides.size() && merges; ++t) merges = strides_[t].back() == strides[t][axis] * shape[axis];
    if (!merges) sizes_.push_back(1);
    sizes_.back() *= shape[axis];
    for (size_t t = 0; t < strides.size(); ++t) {
      if (merges) strides_[t].pop_back();
      strides_[t].push_back(strides[t][axis]);
    }
  }
  while (sizes_.size() < 2) {
    for (Strides& of_tensor : strides_) of_tensor.insert(of_tensor.begin(), sizes_.empty() ? 1 : 0);
    sizes_.insert(sizes_.begin(), 1);
  }

  const size_t row_axis = sizes_.size() - 2;
  int64_t most_columns = block_elements;
  for (size_t axis = 0; transposing && column_step(1) != 1 && axis <= row_axis; ++axis) {
    if (strides_[1][axis] != 1) continue;
    std::swap(sizes_[axis], sizes_[row_axis]);
    for (Strides& of_tensor : strides_) std::swap(of_tensor[axis], of_tensor[row_axis]);
    most_columns = block_elements / std::min<int64_t>(sizes_[row_axis], 64);
    break;
  }
  outer_count_ = product(sizes_, 0, row_axis);
  block_columns_ = std::min(sizes_.back(), most_columns);
  block_rows_ = std::min(sizes_[row_axis], block_elements / block_columns_);
  row_blocks_ = ceil_div(sizes_[row_axis], block_rows_);
  column_blocks_ = ceil_div(sizes_.back(), block_columns_);
}

LoopNest::Block LoopNest::block(int64_t index) const {
  const int64_t column = index % column_blocks_ * block_columns_;
  const int64_t row = index / column_blocks_ % row_blocks_ * block_rows_;
  return {index / column_blocks_ / row_blocks_, row, std::min(block_rows_, sizes_[sizes_.size() - 2] - row), column,
          std::min(block_columns_, sizes_.back() - column)};
}

int64_t LoopNest::offset(const Block& block, size_t tensor) const {
  int64_t offset = block.row * row_pitch(tensor) + block.column * column_step(tensor);
  int64_t outer = block.outer;
  for (size_t axis = sizes_.size() - 2; outer != 0;) {
    --axis;
    offset += outer % sizes_[axis] * strides_[tensor][axis];
    outer /= sizes_[axis];
  }
  return offset;
}

}  // namespace tenspeed::cpu
