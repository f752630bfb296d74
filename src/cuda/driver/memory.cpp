#include "cuda/driver/memory.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/check.h"

namespace tenspeed::cuda {
namespace {

constexpr size_t kSmallestBlock = 512;
/// Free blocks that fit nothing are given back once they exceed both this and the memory in use.
constexpr size_t kIdleBytesKept = size_t{64} << 20;

}  // namespace

std::shared_ptr<void> Budget::try_allocate(size_t bytes) {
  const Current current(gpu_);
  CUdeviceptr address = 0;
  const bool fits = used_.fetch_add(bytes) + bytes <= limit_;
  const CUresult result = fits ? DRIVER(cuMemAlloc)(&address, std::max<size_t>(bytes, 1)) : CUDA_ERROR_OUT_OF_MEMORY;
  if (result != CUDA_SUCCESS) used_ -= bytes;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return nullptr;
  check(result, "cuMemAlloc");
  return {reinterpret_cast<void*>(address), [self = shared_from_this(), bytes](void* block) {
            const Current releasing(self->gpu_);
            DRIVER(cuMemFree)(device_address(block));
            self->used_ -= bytes;
          }};
}

std::shared_ptr<void> Budget::allocate(size_t bytes) {
  if (std::shared_ptr<void> block = try_allocate(bytes)) return block;
  const Current current(gpu_);
  size_t free = 0;
  size_t total = 0;
  CALL_DRIVER(cuMemGetInfo, &free, &total);
  fail(ErrorCode::EPFail, "out of memory on {}: {} bytes were needed beside the session's {}, and {} of {} are free",
       owner_, bytes, used_.load(), free, total);
}

Pool::Block Pool::take_free(size_t bytes) {
  const std::lock_guard lock(mutex_);
  Block* best = nullptr;
  for (Block& block : free_) {
    if (block.bytes >= bytes && (has_bounded_sizes_ || block.bytes / 2 <= bytes) &&
        (best == nullptr || block.bytes < best->bytes))
      best = &block;
  }
  if (best == nullptr) return {};
  std::swap(*best, free_.back());
  Block block = std::move(free_.back());
  free_.pop_back();
  free_bytes_ -= block.bytes;
  used_bytes_ += block.bytes;
  return block;
}

void Pool::release_free_blocks() {
  std::vector<Block> released;
  const std::lock_guard lock(mutex_);
  released.swap(free_);
  free_bytes_ = 0;
}

Pool::Block Pool::take_new(size_t bytes) {
  if (std::unique_lock lock(mutex_); free_bytes_ > std::max(used_bytes_, kIdleBytesKept)) {
    lock.unlock();
    release_free_blocks();
  }
  const size_t wanted = rounds_to_powers_of_two_ ? std::bit_ceil(bytes) : bytes;
  Block block{budget_->try_allocate(wanted), wanted};
  if (!block.memory) {
    release_free_blocks();
    block = {budget_->allocate(bytes), bytes};
  }
  const std::lock_guard lock(mutex_);
  used_bytes_ += block.bytes;
  return block;
}

std::shared_ptr<void> Pool::allocate(size_t bytes) {
  bytes = round_up(static_cast<int64_t>(std::max<size_t>(bytes, 1)), kSmallestBlock);
  Block block = take_free(bytes);
  if (!block.memory) block = take_new(bytes);
  void* address = block.memory.get();
  return {address, [owner = weak_from_this(), block = std::move(block)](void* /*address*/) mutable {
            const std::shared_ptr<Pool> pool = owner.lock();
            if (!pool) return block.memory.reset();
            const std::lock_guard lock(pool->mutex_);
            pool->used_bytes_ -= block.bytes;
            pool->free_bytes_ += block.bytes;
            pool->free_.push_back(std::move(block));
          }};
}

}  // namespace tenspeed::cuda
