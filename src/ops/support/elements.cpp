#include "ops/support/elements.h"

#include <algorithm>

#include "core/convert.h"
#include "core/strided.h"
#include "ops/support/rows.h"

namespace tenspeed {

void copy_run(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count) {
  dispatch_storage(source.dtype(),
                   [&]<class T>() { std::copy_n(storage<T>(source) + from, count, storage<T>(target) + to); });
}

void fill_all(Tensor& target, const Tensor* value) {
  dispatch_storage(target.dtype(), [&]<class T>() {
    const T element = value != nullptr ? *storage<T>(*value) : T{};
    std::fill_n(storage<T>(target), target.size(), element);
  });
}

void fill_number(Tensor& target, float number) {
  if (target.size() == 0) return;
  Tensor first = Tensor::borrow(target.dtype(), {}, target.raw());
  convert_into(Tensor::borrow(DType::Float32, {}, &number), first);
  fill_all(target, &first);
}

Tensor copy_part(const Tensor& source, size_t axis, int64_t first, int64_t count) {
  const auto [outer, size, inner] = AxisSpan(source.shape(), axis);
  Shape shape = source.shape();
  shape[axis] = count;
  Tensor part(source.dtype(), shape);
  copy_view({outer, count * inner}, source, {{size * inner, 1}, first * inner}, part, {{count * inner, 1}});
  return part;
}

void place_part(const Tensor& part, Tensor& whole, size_t axis, int64_t first) {
  const auto [outer, size, inner] = AxisSpan(whole.shape(), axis);
  const int64_t block = part.shape()[axis] * inner;
  if (block == 1) return copy_view({outer}, part, {{1}}, whole, {{size}, first});
  copy_view({outer, block}, part, {{block, 1}}, whole, {{size * inner, 1}, first * inner});
}

}  // namespace tenspeed
