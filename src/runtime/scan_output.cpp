#include "runtime/scan_output.h"

#include <algorithm>

#include "core/check.h"
#include "ops/inference.h"

namespace tenspeed {
namespace {

Shape without(Shape sizes, size_t axis) {
  sizes.erase(sizes.begin() + axis);
  return sizes;
}

Shape with(Shape sizes, size_t axis, int64_t size) {
  sizes.insert(sizes.begin() + axis, size);
  return sizes;
}

}  // namespace

Tensor slice_of(const Tensor& whole, size_t axis, int64_t index, RunResources& resources) {
  Tensor slice = resources.borrow_tensor(whole.dtype(), without(whole.shape(), axis));
  const Strides strides = dense_strides(whole.shape());
  copy_view(slice.shape(), whole, {without(strides, axis), index * strides[axis]}, slice,
            {dense_strides(slice.shape())});
  return slice;
}

ScanOutput::ScanOutput(const TypeInfo& type, int64_t axis, bool reversed)
    : dtype_(type.dtype == DType::Undefined ? DType::Float32 : type.dtype), axis_(axis), reversed_(reversed) {
  for (const Dim& dim : type.dims.value_or(Dims())) shape_when_empty_.push_back(dim.is_constant() ? dim.value() : 0);
}

void ScanOutput::append(Value& turns, int64_t index, const Tensor& next, RunResources& resources) {
  if (index == 0) turns = resources.borrow_tensor(next.dtype(), with(next.shape(), 0, 1));
  Tensor& rows = turns.tensor();
  const Shape shape = without(rows.shape(), 0);
  require(next.shape() == shape, "a scan output must keep its shape, but was {} and then {}", shape, next.shape());
  const View flat{{1}};
  if (index == rows.shape()[0]) {
    Tensor longer = resources.borrow_tensor(rows.dtype(), with(shape, 0, 2 * index));
    copy_view({rows.size()}, rows, flat, longer, flat);
    rows = std::move(longer);
  }
  copy_view({next.size()}, next, flat, rows, {{1}, index * next.size()});
}

Tensor ScanOutput::stack(const Value& turns, int64_t count, RunResources& resources) const {
  if (count == 0) {
    const auto rank = static_cast<int64_t>(shape_when_empty_.size()) + 1;
    return {dtype_, with(shape_when_empty_, resolve_axis(std::clamp(axis_, -rank, rank - 1), rank), 0)};
  }
  const Tensor& rows = turns.tensor();
  const size_t axis = resolve_axis(axis_, rows.rank());
  Tensor stacked = resources.borrow_tensor(rows.dtype(), with(without(rows.shape(), 0), axis, count));
  const Strides strides = dense_strides(rows.shape());
  const View from{with(without(strides, 0), axis, reversed_ ? -strides[0] : strides[0]),
                  reversed_ ? (count - 1) * strides[0] : 0};
  copy_view(stacked.shape(), rows, from, stacked, {dense_strides(stacked.shape())});
  return stacked;
}

}  // namespace tenspeed
