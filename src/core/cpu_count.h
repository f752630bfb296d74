#pragma once

#include <cstdint>
#include <string>

namespace tenspeed {

/// What the process may use: its affinity mask, capped by its cgroup's quota.
struct CpuCount {
  int cores;
  int hardware_threads;
};

CpuCount usable_cpus();

/// Rounded up; zero for no limit. `root` is where /proc and /sys are found.
int64_t cores_in_quota(const std::string& root);

}  // namespace tenspeed
