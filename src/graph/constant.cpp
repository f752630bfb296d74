#include "graph/constant.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "core/check.h"
#include "core/memory.h"
#include "core/thread_pool.h"
#include "graph/constant_watch.h"
#include "graph/copying_threads.h"

namespace tenspeed {
namespace {

thread_local ConstantWatch* current_watch = nullptr;
thread_local int copying_threads = 1;

/// A large one goes on huge pages, which are quicker to get, and piece by piece, so that it is never in memory twice.
Tensor copy_of(const Constant& constant) {
  constexpr int64_t kHugePage = int64_t{2} << 20;
  constexpr int64_t kLeastPagesInPiece = 4;
  const auto size = static_cast<int64_t>(constant.byte_size());
  const int64_t pages = ceil_div(size, kHugePage);
  const std::shared_ptr<void> copy = pages < kLeastPagesInPiece ? allocate(size) : allocate_pages(size);
  const int64_t piece = std::max(kLeastPagesInPiece, pages / 8);
  for (int64_t first = 0; first < pages; first += piece) {
    parallel_for(copying_threads, std::min(piece, pages - first), [&](int64_t page, int /*thread*/) {
      const int64_t start = (first + page) * kHugePage;
      std::memcpy(static_cast<char*>(copy.get()) + start, static_cast<const char*>(constant.bytes()) + start,
                  std::min(kHugePage, size - start));
    });
    constant.done_reading();
  }
  return Tensor::borrow(constant.dtype(), constant.shape(), copy.get(), copy);
}

}  // namespace

ConstantWatch::ConstantWatch() { current_watch = this; }
ConstantWatch::~ConstantWatch() { current_watch = nullptr; }

CopyingThreads::CopyingThreads(int threads) { copying_threads = threads; }
CopyingThreads::~CopyingThreads() { copying_threads = 1; }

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
