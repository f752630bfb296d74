#include "ops/support/rows.h"

namespace tenspeed {

Rows::Rows(const Shape& shape, std::initializer_list<Strides> operands) {
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Axis axis{.size = shape[i]};
    bool continues_row = true;
    size_t operand = 0;
    for (const Strides& strides : operands) {
      continues_row &= row_.strides[operand] == strides[i] * shape[i];
      axis.strides[operand++] = strides[i];
    }
    if (continues_row) {
      axis.size *= row_.size;
    } else if (row_.size != 1) {
      outer_.push_back(row_);
    }
    row_ = axis;
  }
}

bool Rows::next() {
  for (size_t i = outer_.size(); i-- > 0;) {
    Axis& axis = outer_[i];
    const bool wraps = axis.index + 1 == axis.size;
    const int64_t move = wraps ? -axis.index : 1;
    axis.index += move;
    for (size_t operand = 0; operand < kMostOperands; ++operand) offsets_[operand] += move * axis.strides[operand];
    if (!wraps) return true;
  }
  return false;
}

}  // namespace tenspeed
