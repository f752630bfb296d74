#include "core/strided.h"

#include <algorithm>
#include <array>

#include "core/check.h"

namespace tenspeed {
namespace {

template <class T>
void copy_elements(Shape shape, const void* source, const View& from, void* target, const View& to) {
  const int64_t length = shape.empty() ? 1 : shape.back();
  const int64_t from_step = shape.empty() ? 1 : from.strides.back();
  const int64_t to_step = shape.empty() ? 1 : to.strides.back();
  if (!shape.empty()) shape.pop_back();
  Shape index(shape.size());
  do {
    const T* read = static_cast<const T*>(source) + from.offset + offset_of(index, from.strides);
    T* write = static_cast<T*>(target) + to.offset + offset_of(index, to.strides);
    if (from_step == 1 && to_step == 1) {
      std::copy_n(read, length, write);
    } else {
      for (int64_t i = 0; i < length; ++i) write[i * to_step] = read[i * from_step];
    }
  } while (next_index(index, shape));
}

}  // namespace

Strides dense_strides(const Shape& shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool is_dense(const Shape& shape, const Strides& strides) {
  int64_t expected = 1;
  bool dense = true;
  for (size_t axis = shape.size(); axis-- > 0;) {
    dense &= shape[axis] == 1 || strides[axis] == expected;
    expected *= shape[axis];
  }
  return dense || expected == 0;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result(target.size());
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) result[added + axis] = shape[axis] == 1 ? 0 : strides[axis];
  return result;
}

std::optional<Strides> reshape_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  if (is_dense(shape, strides)) return dense_strides(target);
  // From the inside out, each target axis takes its share of a run of source axes that have one even spacing.
  Strides result(target.size());
  size_t next = shape.size();
  int64_t left_in_run = 1;
  int64_t stride = 1;
  for (size_t axis = target.size(); axis-- > 0;) {
    while (left_in_run % target[axis] != 0) {
      --next;
      if (shape[next] == 1) continue;
      if (left_in_run == 1) stride = strides[next];
      if (strides[next] != stride * left_in_run) return std::nullopt;
      left_in_run *= shape[next];
    }
    result[axis] = stride;
    stride *= target[axis];
    left_in_run /= target[axis];
  }
  return result;
}

void copy_view(const Shape& shape, const Tensor& source, const View& from, Tensor& target, const View& to) {
  require(source.dtype() == target.dtype(), "expected a tensor of {}, got {}", target.dtype(), source);
  if (element_count(shape) == 0) return;
  const auto copy = [&]<class T>() { copy_elements<T>(shape, source.raw(), from, target.raw(), to); };
  if (source.dtype() == DType::String) return copy.operator()<std::string>();
  switch (size_of(source.dtype())) {
    case 1:
      return copy.operator()<std::array<std::byte, 1>>();
    case 2:
      return copy.operator()<std::array<std::byte, 2>>();
    case 4:
      return copy.operator()<std::array<std::byte, 4>>();
    case 8:
      return copy.operator()<std::array<std::byte, 8>>();
    default:
      return copy.operator()<std::array<std::byte, 16>>();
  }
}

}  // namespace tenspeed
