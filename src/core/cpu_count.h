#pragma once

namespace tenspeed {

/// What the process may use: its affinity mask, capped by its cgroup's quota.
struct CpuCount {
  int cores;
  int hardware_threads;
};

CpuCount usable_cpus();

}  // namespace tenspeed
