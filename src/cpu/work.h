#pragma once

#include <algorithm>
#include <cstdint>

#include "core/check.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "core/thread_pool.h"

namespace tenspeed::cpu {

// Moving or transforming one element takes about as long as this many multiply-adds.
constexpr double kCostOfElement = 12;

/// How many threads a step is worth. Its cost is in multiply-adds, and a thread should get a few microseconds of them.
inline int threads_for(double cost, int threads) {
  constexpr double kLeastCost = 200'000;
  return static_cast<int>(std::clamp(cost / kLeastCost, 1.0, static_cast<double>(threads)));
}

/// Calls `body(first, end, thread)` for ranges that cover `count` items: a few for each thread, for balance.
template <class Body>
void parallel_ranges(int threads, int64_t count, const Body& body) {
  const int64_t tasks = threads == 1 ? 1 : std::min<int64_t>(count, 8 * int64_t{threads});
  parallel_for(threads, tasks,
               [&](int64_t task, int thread) { body(count * task / tasks, count * (task + 1) / tasks, thread); });
}

/// Lays out a step's workspace.
class Workspace {
 public:
  template <class T>
  struct Part {
    T* in(void* workspace, int thread = 0) const {
      return reinterpret_cast<T*>(static_cast<std::byte*>(workspace) + offset + thread * stride);
    }

    int64_t offset = 0;
    int64_t stride = 0;
  };

  /// Room for `count` elements for each thread.
  template <class T>
  Part<T> add(int64_t count, int threads = 1) {
    const Part<T> part{bytes_, round_up(checked_multiply(count, sizeof(T)), kAlignment)};
    bytes_ = checked_add(bytes_, checked_multiply(part.stride, threads));
    return part;
  }

  size_t bytes() const { return block_size(bytes_); }

 private:
  int64_t bytes_ = 0;
};

}  // namespace tenspeed::cpu
