#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "cuda/driver/gpu.h"

namespace tenspeed::cuda {

/// What one session may take of a GPU's memory. Its blocks keep it alive.
class Budget : public std::enable_shared_from_this<Budget> {
 public:
  /// `owner` is how errors name the GPU and the session's options.
  Budget(const Gpu& gpu, size_t limit, std::string owner) : gpu_(gpu), limit_(limit), owner_(std::move(owner)) {}

  /// Null if the GPU or the budget has no room. Releasing the block waits for the whole device.
  std::shared_ptr<void> try_allocate(size_t bytes);
  std::shared_ptr<void> allocate(size_t bytes);

 private:
  const Gpu& gpu_;
  size_t limit_;
  std::string owner_;
  std::atomic<size_t> used_ = 0;
};

/// Keeps released blocks for later work on the same stream, which is in order with their earlier use.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  /// If the sizes are bounded, a free block serves any smaller one. If not, at least half of it must be used.
  Pool(std::shared_ptr<Budget> budget, bool rounds_to_powers_of_two, bool has_bounded_sizes)
      : budget_(std::move(budget)),
        rounds_to_powers_of_two_(rounds_to_powers_of_two),
        has_bounded_sizes_(has_bounded_sizes) {}

  /// The block may outlive the pool.
  std::shared_ptr<void> allocate(size_t bytes);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  Block take_free(size_t bytes);
  Block take_new(size_t bytes);
  void release_free_blocks();

  std::shared_ptr<Budget> budget_;
  bool rounds_to_powers_of_two_;
  bool has_bounded_sizes_;
  std::mutex mutex_;
  std::vector<Block> free_;
  size_t free_bytes_ = 0;
  size_t used_bytes_ = 0;
};

}  // namespace tenspeed::cuda
