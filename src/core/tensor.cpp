#include "tenspeed/tensor.h"

#include <algorithm>
#include <cstring>

#include "core/check.h"
#include "core/memory.h"
#include "core/memory_limit.h"

namespace tenspeed {

int64_t element_count(const Shape& shape) {
  // Bounding empty tensors too means that no stride or partial product of a valid shape overflows, even in bytes.
  constexpr int64_t kMostElements = int64_t{1} << 56;
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    require(size >= 0, "the shape {} has a negative size", shape);
    empty |= size == 0;
    const bool overflows = __builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count);
    require(!overflows && count <= kMostElements, "the shape {} has too many elements", shape);
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) { return format("[{}]", join(shape, ",")); }
std::string to_string(const Tensor& tensor) { return format("{} {}", tensor.dtype(), tensor.shape()); }

Tensor::Tensor(DType dtype, Shape shape) : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)) {
  require(dtype != DType::Undefined, "a tensor needs an element type");
  std::shared_ptr<void> memory = allocate(block_size(size_ * static_cast<int64_t>(size_of(dtype))));
  data_ = memory.get();
  if (dtype != DType::String) {
    owner_ = std::move(memory);
    return;
  }
  auto* strings = static_cast<std::string*>(data_);
  std::uninitialized_default_construct_n(strings, size_);
  owner_ = std::shared_ptr<std::string>(strings, [memory, size = size_](auto* first) { std::destroy_n(first, size); });
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = const_cast<void*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  if (dtype != DType::String) std::memset(tensor.data_, 0, tensor.byte_size());
  return tensor;
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  if (dtype_ == DType::String) {
    std::copy_n(data<std::string>(), size_, copy.data<std::string>());
  } else if (size_ > 0) {
    std::memcpy(copy.data_, data_, byte_size());
  }
  return copy;
}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor view = borrow(dtype_, std::move(shape), data_, owner_);
  view.expect_size(size_);
  return view;
}

void Tensor::throw_wrong_type(DType wanted) const {
  fail(ErrorCode::InvalidArgument, "expected a tensor of {}, got {}", wanted, *this);
}

void Tensor::expect_size(int64_t size) const {
  require(size == size_, "the shape {} needs {} elements, got {}", shape_, size_, size);
}

}  // namespace tenspeed
