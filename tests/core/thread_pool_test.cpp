#include "core/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

namespace tenspeed {
namespace {

TEST(ThreadPool, RunsEachTaskOnceEvenWithSeveralCallers) {
  constexpr int kThreads = 3;
  const auto call_repeatedly = [] {
    for (int64_t count = 0; count < 300; ++count) {
      std::vector<int> runs(count);
      std::atomic<bool> busy[kThreads] = {};
      parallel_for(kThreads, count, [&](int64_t index, int thread) {
        EXPECT_FALSE(busy[thread].exchange(true));
        ++runs[index];
        busy[thread] = false;
      });
      EXPECT_EQ(runs, std::vector<int>(count, 1));
    }
  };
  const std::jthread first(call_repeatedly);
  const std::jthread second(call_repeatedly);
  call_repeatedly();
}

}  // namespace
}  // namespace tenspeed
