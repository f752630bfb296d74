#pragma once

#include <atomic>

namespace tenspeed::testing {

/// Registers a provider under `name`. It runs float32 Add, Mul, Neg, Relu and Sigmoid, and the views Reshape and
/// Transpose, with the plain kernels, but as a GPU does: later, on a thread of its own, in memory whose addresses the
/// host cannot use. Its options are "ops", the operators that it claims, and "fail_on", a node that it fails to
/// compile.
void register_test_provider(const char* name);

struct DeviceCounters {
  std::atomic<int> uploads = 0;
  std::atomic<int> downloads = 0;
  std::atomic<int> launches = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> live_blocks = 0;
};

/// Of all test providers together.
DeviceCounters& device_counters();

}  // namespace tenspeed::testing
