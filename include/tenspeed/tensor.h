#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tenspeed/dtype.h"
#include "tenspeed/small_vector.h"

namespace tenspeed {

using Shape = SmallVector<int64_t, 6>;

/// The product of the sizes. Throws if one is negative, or if those that are not zero multiply to over 2^56.
int64_t element_count(const Shape& shape);
/// Such as "[1,3,224,224]".
std::string to_string(const Shape& shape);

/// A dense row-major array. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates. Strings start empty; other elements are not initialised.
  Tensor(DType dtype, Shape shape);

  /// Uses the caller's memory, which must be aligned for the element type and last as long as `owner` or, without an
  /// owner, as long as the tensor is in use.
  static Tensor borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner = nullptr);
  static Tensor zeros(DType dtype, Shape shape);

  /// Copies `elements`, whose number must fit the shape.
  template <class T>
  static Tensor of(Shape shape, const std::vector<T>& elements) {
    Tensor tensor(kDTypeOf<T>, std::move(shape));
    tensor.expect_size(static_cast<int64_t>(elements.size()));
    T* next = tensor.data<T>();
    for (const auto& element : elements) *next++ = element;
    return tensor;
  }
  template <class T>
  static Tensor scalar(const T& element) {
    Tensor tensor(kDTypeOf<T>, {});
    *tensor.data<T>() = element;
    return tensor;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t rank() const { return static_cast<int64_t>(shape_.size()); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  /// The elements, typed. Throws if T is not the tensor's type.
  template <class T>
  T* data() {
    if (dtype_ != kDTypeOf<T>) throw_wrong_type(kDTypeOf<T>);
    return static_cast<T*>(data_);
  }
  template <class T>
  const T* data() const {
    return const_cast<Tensor*>(this)->data<T>();
  }
  template <class T>
  std::span<T> span() {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<const T> span() const {
    return {data<T>(), static_cast<size_t>(size_)};
  }
  void* raw() { return data_; }
  const void* raw() const { return data_; }
  /// What keeps the elements alive; null for memory borrowed without an owner.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// A copy with elements of its own.
  Tensor clone() const;
  /// The same elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;

 private:
  [[noreturn]] void throw_wrong_type(DType wanted) const;
  void expect_size(int64_t size) const;

  DType dtype_ = DType::Undefined;
  Shape shape_;
  int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

/// Type and shape, such as "float32 [1,3]".
std::string to_string(const Tensor& tensor);

}  // namespace tenspeed
