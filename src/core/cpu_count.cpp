#include "core/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "core/check.h"

namespace tenspeed {
namespace {

#ifdef __linux__
int cores_in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return static_cast<int>(std::thread::hardware_concurrency());
  // The kernels saturate a core's vector units, so its second hardware thread adds nothing.
  std::set<int> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    int first_sibling = 0;
    std::ifstream siblings(format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings >> first_sibling ? first_sibling : cpu);
  }
  return static_cast<int>(cores.size());
}

/// Zero for no limit.
int64_t cores_in_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}
#else
int cores_in_affinity_mask() { return static_cast<int>(std::thread::hardware_concurrency()); }
int64_t cores_in_quota() { return 0; }
#endif

}  // namespace

int usable_cores() {
  static const int count = [] {
    const int cores = std::max(cores_in_affinity_mask(), 1);
    const int64_t quota = cores_in_quota();
    return quota > 0 && quota < cores ? static_cast<int>(quota) : cores;
  }();
  return count;
}

}  // namespace tenspeed
