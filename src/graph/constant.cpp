#include "graph/constant.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/check.h"
#include "core/memory.h"
#include "graph/constant_watch.h"

namespace tenspeed {
namespace {

thread_local ConstantWatch* current_watch = nullptr;

/// A large one goes on huge pages, which are quicker to get, and piece by piece, so that it is never in memory twice.
Tensor copy_of(const Constant& constant) {
  constexpr size_t kLeastPiece = size_t{8} << 20;
  const size_t size = constant.byte_size();
  const std::shared_ptr<void> copy = size < kLeastPiece ? allocate(size) : allocate_pages(size);
  const size_t piece = std::max(kLeastPiece, size / 16);
  for (size_t start = 0; start < size; start += piece) {
    std::memcpy(static_cast<char*>(copy.get()) + start, static_cast<const char*>(constant.bytes()) + start,
                std::min(piece, size - start));
    constant.done_reading();
  }
  return Tensor::borrow(constant.dtype(), constant.shape(), copy.get(), copy);
}

}  // namespace

ConstantWatch::ConstantWatch() { current_watch = this; }
ConstantWatch::~ConstantWatch() { current_watch = nullptr; }

Constant::Constant(DType dtype, Shape shape, Stored stored)
    : tensor_(Tensor::borrow(dtype, std::move(shape), stored.bytes, stored.owner)), stored_(std::move(stored)) {}

const Tensor& Constant::tensor() const {
  if (current_watch != nullptr) current_watch->seen_.insert(this);
  require(bytes() != nullptr || size() == 0, "a weight is needed that is there only in packed form");
  if (stored_.bytes == nullptr) return tensor_;
  const bool aligned = reinterpret_cast<uintptr_t>(stored_.bytes) % size_of(dtype()) == 0;
  if (aligned && stored_.outlives_load) return tensor_;
  tensor_ = copy_of(*this);
  stored_ = {};
  return tensor_;
}

void Constant::done_reading() const {
  if (stored_.drop_pages) stored_.drop_pages();
}

}  // namespace tenspeed
