#include "core/cpu_count.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "core/big_cores.h"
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
  const size_t big = big_cores().size();
  return {static_cast<int>(big > 0 ? std::min(big, cores.size()) : cores.size()), CPU_COUNT(&mask)};
}
#else
CpuCount in_affinity_mask() { return of_the_machine(); }
#endif

/// Zero for no limit. Version 2 of cgroups has one file, and version 1 has two.
int64_t cores_in_group(const std::string& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

}  // namespace

int64_t cores_in_quota(const std::string& root) {
  int64_t least = 0;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    if (!controllers.empty() && format(",{},", controllers).find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Each group above limits it too. A container may have its own group at the top, whatever that is called here.
    for (size_t end = group.size(); end != std::string::npos; end = group.rfind('/')) {
      group.resize(end);
      const int64_t cores = cores_in_group(mount + group);
      if (cores > 0 && (least == 0 || cores < least)) least = cores;
    }
  }
  return least;
}

CpuCount usable_cpus() {
#ifdef __linux__
  const int64_t quota = cores_in_quota("");
#else
  const int64_t quota = 0;
#endif
  const auto capped = [&](int cpus) { return quota > 0 && quota < cpus ? static_cast<int>(quota) : std::max(cpus, 1); };
  const CpuCount allowed = in_affinity_mask();
  return {capped(allowed.cores), capped(allowed.hardware_threads)};
}

}  // namespace tenspeed
