// Preloaded into a process, it shows eight CPUs, so that a small machine can test what a large one does.

#include <sched.h>

#include <cstring>

extern "C" int sched_getaffinity(pid_t /*pid*/, size_t cpusetsize, cpu_set_t* cpuset) noexcept {
  std::memset(cpuset, 0, cpusetsize);
  for (int cpu = 0; cpu < 8; ++cpu) CPU_SET_S(cpu, cpusetsize, cpuset);
  return 0;
}
