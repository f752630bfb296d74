#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/run_resources.h"

namespace tenspeed {

/// The stretches of a plan's calls that a device queues all at once, from the plan's second run on.
class Replays {
 public:
  /// Before each run of the plan. `pointers` has one for each of its addresses, and stays where it is.
  void begin_run(const Plan& plan, std::span<void* const> pointers, RunResources& resources);

  /// Queues the stretch that starts at that call and returns its length, or returns 0.
  size_t run_from(size_t call);

 private:
  struct Stretch {
    size_t first;
    Stream* stream;
    std::vector<DeviceCall> calls;
    std::unique_ptr<Replay> replay;
  };

  int runs_ = 0;
  std::vector<Stretch> stretches_;
  size_t next_ = 0;
};

/// For each of the calls, the earlier ones among them that it must wait for because they share memory.
std::vector<std::vector<size_t>> order_of_calls(const Plan& plan, std::span<const Plan::Call> calls);

}  // namespace tenspeed
