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

CpuCount of_the_machine() {
  const auto count = static_cast<int>(std::thread::hardware_concurrency());
  return {count, count};
}

#ifdef __linux__
CpuCount in_affinity_mask() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return of_the_machine();
  std::set<int> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &mask)) continue;
    int first_sibling = 0;
    std::ifstream siblings(format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    cores.insert(siblings >> first_sibling ? first_sibling : cpu);
  }
  return {static_cast<int>(cores.size()), CPU_COUNT(&mask)};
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
CpuCount in_affinity_mask() { return of_the_machine(); }
int64_t cores_in_quota() { return 0; }
#endif

}  // namespace

CpuCount usable_cpus() {
  static const CpuCount count = [] {
    const int64_t quota = cores_in_quota();
    const auto capped = [&](int cpus) {
      return quota > 0 && quota < cpus ? static_cast<int>(quota) : std::max(cpus, 1);
    };
    const CpuCount allowed = in_affinity_mask();
    return CpuCount{capped(allowed.cores), capped(allowed.hardware_threads)};
  }();
  return count;
}

}  // namespace tenspeed
