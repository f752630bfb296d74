#include "cuda/lowering/array.h"

#include <algorithm>
#include <bit>

#include "core/check.h"

namespace tenspeed::cuda {
namespace {

std::vector<Array> placed(std::span<const Operand> operands, Place::Kind kind) {
  std::vector<Array> arrays;
  arrays.reserve(operands.size());
  for (const Operand& operand : operands) {
    arrays.push_back({operand, {operand.present() ? kind : Place::Kind::Nowhere, arrays.size()}});
  }
  return arrays;
}

int64_t stride_of(const Array& array, size_t axis) { return array.strides.empty() ? 0 : array.strides[axis]; }

struct MergedAxis {
  int64_t size;
  size_t innermost;  // of the box's axes
};

/// From the innermost outwards.
SmallVector<MergedAxis, kMostAxes> merged_axes(const Shape& shape, std::span<const Array> operands, const Array& lead) {
  SmallVector<size_t, kMostAxes> order;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1) order.push_back(axis);
  }
  const auto distance = [&](size_t axis) { return static_cast<uint64_t>(std::abs(stride_of(lead, axis))) - 1; };
  std::ranges::stable_sort(order, {}, distance);
  SmallVector<MergedAxis, kMostAxes> axes;
  for (const size_t axis : order) {
    const auto follows = [&](const Array& operand) {
      return stride_of(operand, axis) == stride_of(operand, axes.back().innermost) * axes.back().size;
    };
    if (!axes.empty() && axes.back().size * shape[axis] <= INT32_MAX && std::ranges::all_of(operands, follows)) {
      axes.back().size *= shape[axis];
    } else {
      axes.push_back({shape[axis], axis});
    }
  }
  return axes;
}

}  // namespace

void* Place::in(const Frame& frame) const {
  void* start = kind == Kind::Input       ? frame.inputs[index]
                : kind == Kind::Output    ? frame.outputs[index]
                : kind == Kind::Workspace ? frame.workspace
                                          : table.get();
  return start != nullptr ? static_cast<std::byte*>(start) + offset : nullptr;
}

Array Array::seen_as(Shape new_shape, Strides new_strides) const {
  Array array = *this;
  array.shape = std::move(new_shape);
  array.strides = std::move(new_strides);
  return array;
}

Array Array::broadcast_to(const Shape& target) const {
  return seen_as(target, broadcast_strides(shape, strides, target));
}

Array Array::reshaped(const Shape& target) const {
  return seen_as(target,
                 size() == 0 || !present() ? Strides(target.size()) : reshape_strides(shape, strides, target).value());
}

Array Array::shifted(int64_t elements) const {
  Array array = *this;
  const int64_t bytes = elements * static_cast<int64_t>(size_of(dtype));
  array.place.offset += bytes;
  array.alignment = uint8_t{1} << std::countr_zero(static_cast<uint64_t>(bytes) | alignment);
  return array;
}

Array Array::transposed() const {
  Array array = *this;
  std::swap(array.shape[rank() - 2], array.shape.back());
  std::swap(array.strides[rank() - 2], array.strides.back());
  return array;
}

Array Array::as_bits() const {
  constexpr DType kBySize[] = {DType::UInt8, DType::UInt16, DType::UInt32, DType::UInt64};
  Array array = *this;
  if (present()) array.dtype = kBySize[std::countr_zero(size_of(dtype))];
  return array;
}

bool Array::has_vectors(size_t axis, int64_t bytes) const {
  if (!present() || alignment < bytes || (strides[axis] != 1 && shape[axis] != 1)) return false;
  for (size_t other = 0; other < rank(); ++other) {
    if (other != axis && shape[other] != 1 && strides[other] * static_cast<int64_t>(size_of(dtype)) % bytes != 0)
      return false;
  }
  return true;
}

Array position_on(const Shape& shape, size_t axis) {
  Array position = Array().seen_as(shape, Strides(shape.size()));
  position.strides[axis] = 1;
  return position;
}

Array along_axis(const Array& vector, const Shape& shape, size_t axis) {
  Array array = vector.seen_as(shape, Strides(shape.size()));
  if (vector.rank() > 0) array.strides[axis] = vector.strides.back();
  return array;
}

Arrays::Arrays(Kernel::Inputs input_operands, Kernel::Outputs output_operands)
    : inputs(placed(input_operands, Place::Kind::Input)), outputs(placed(output_operands, Place::Kind::Output)) {}

const Array& Arrays::input(size_t index) const {
  static const Array kOmitted;
  return index < inputs.size() ? inputs[index] : kOmitted;
}

std::string_view type_name(DType dtype) {
  using enum DType;
  constexpr std::pair<DType, std::string_view> kNames[] = {{Float32, "float"},
                                                           {Float16, "Half"},
                                                           {BFloat16, "BFloat16"},
                                                           {Float64, "double"},
                                                           {Bool, "bool"},
                                                           {Int8, "signed char"},
                                                           {Int16, "short"},
                                                           {Int32, "int"},
                                                           {Int64, "long long"},
                                                           {UInt8, "unsigned char"},
                                                           {UInt32, "unsigned"},
                                                           {UInt16, "unsigned short"},
                                                           {UInt64, "unsigned long long"}};
  const auto* found = std::ranges::find(kNames, dtype, &std::pair<DType, std::string_view>::first);
  return found != std::end(kNames) ? found->second : "";
}

int to_int(int64_t size) {
  if (size > INT32_MAX || size < INT32_MIN)
    fail(ErrorCode::NotImplemented, "a GPU kernel counts to 2^31, got {}", size);
  return static_cast<int>(size);
}

Divisor divisor(int64_t value) {
  const auto by = static_cast<uint64_t>(std::max(to_int(value), 1));
  const auto shift = static_cast<unsigned>(std::bit_width(by - 1));
  return {static_cast<unsigned>(by), static_cast<unsigned>((((uint64_t{1} << shift) - by) << 32) / by + 1), shift};
}

Walk<kMostMapOperands> widest_walk(const Shape& shape, std::span<const Array> operands, int width, size_t lead) {
  Walk<kMostMapOperands> walk{.rank = 1, .width = width};
  if (element_count(shape) == 0) return walk;
  const auto axes = merged_axes(shape, operands, operands[lead]);
  if (axes.size() > kMostAxes) {
    fail(ErrorCode::NotImplemented, "a GPU kernel follows at most {} axes, got {}", kMostAxes, shape);
  }
  int64_t chunks = 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    walk.sizes[i] = divisor(i == 0 ? ceil_div(axes[0].size, width) : axes[i].size);
    chunks *= walk.sizes[i].value;
    for (size_t k = 0; k < operands.size(); ++k) walk.strides[k][i] = stride_of(operands[k], axes[i].innermost);
  }
  walk.chunks = to_int(chunks);
  if (axes.empty()) return walk;
  walk.rank = static_cast<int>(axes.size());
  walk.inner = to_int(axes[0].size);
  for (size_t k = 0; k < operands.size(); ++k) {
    if (!operands[k].present()) continue;
    const auto size = static_cast<int64_t>(size_of(operands[k].dtype));
    const int64_t bytes = std::min<int64_t>(width * size, kVectorBytes);
    const auto is_aligned = [&](Offset stride) { return stride * size % bytes == 0; };
    const Offset* strides = walk.strides[k];
    if (strides[0] == 1 && operands[k].alignment >= bytes && std::all_of(strides + 1, strides + walk.rank, is_aligned))
      walk.vectors |= 1U << k;
  }
  return walk;
}

}  // namespace tenspeed::cuda
