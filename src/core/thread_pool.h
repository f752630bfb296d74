#pragma once

#include <cstdint>

namespace tenspeed {

constexpr int kMostThreads = 256;

namespace detail {
using TaskFunction = void (*)(const void* closure, int64_t task, int thread);
void run_tasks(int threads, int64_t count, TaskFunction function, const void* closure);
}  // namespace detail

/// Calls `task(index, thread)` for each index below `count`, on the caller and on up to `threads - 1` idle workers of
/// the process's one pool. `thread` is below `threads`, and no two running tasks have the same. Tasks must not throw.
///
/// Each thread starts on its own even share of the indices, so that consecutive steps find their data in the same
/// core's cache, and then helps the others.
template <class Task>
void parallel_for(int threads, int64_t count, const Task& task) {
  if (threads <= 1 || count <= 1) {
    for (int64_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  const auto call = [](const void* closure, int64_t index, int thread) {
    (*static_cast<const Task*>(closure))(index, thread);
  };
  detail::run_tasks(threads, count, call, &task);
}

}  // namespace tenspeed
