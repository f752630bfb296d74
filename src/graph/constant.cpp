#include "graph/constant.h"

#include <cstdint>

namespace tenspeed {

Constant::Constant(DType dtype, Shape shape, Stored stored)
    : tensor_(Tensor::borrow(dtype, std::move(shape), stored.bytes, stored.owner)), stored_(std::move(stored)) {}

const Tensor& Constant::tensor() const {
  if (stored_.bytes == nullptr) return tensor_;
  const bool aligned = reinterpret_cast<uintptr_t>(stored_.bytes) % size_of(dtype()) == 0;
  if (aligned && stored_.outlives_load) return tensor_;
  tensor_ = tensor_.clone();
  done_reading();
  stored_ = {};
  return tensor_;
}

void Constant::done_reading() const {
  if (stored_.drop_pages) stored_.drop_pages();
}

}  // namespace tenspeed
