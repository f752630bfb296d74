#include "core/big_cores.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "core/check.h"

namespace tenspeed {
namespace {

// Cores of one design differ by less than this, through their clock rates.
constexpr double kLeastBigShare = 0.7;

/// Empty unless every CPU has that file.
std::vector<int64_t> read_speeds(std::span<const int> cpus, const std::string& root, const char* file) {
  std::vector<int64_t> speeds;
  for (const int cpu : cpus) {
    std::ifstream speed(format("{}/sys/devices/system/cpu/cpu{}/{}", root, cpu, file));
    if (!(speed >> speeds.emplace_back())) return {};
  }
  return speeds;
}

}  // namespace

std::vector<int> big_cores_among(std::span<const int> cpus, const std::string& root) {
  std::vector<int64_t> speeds = read_speeds(cpus, root, "cpu_capacity");
  if (speeds.empty()) speeds = read_speeds(cpus, root, "cpufreq/cpuinfo_max_freq");
  if (speeds.empty()) return {cpus.begin(), cpus.end()};
  const auto [slowest, fastest] = std::ranges::minmax(speeds);
  // Only the slowest kind is left out: a phone's middle cores do most of its work.
  const bool is_mixed = static_cast<double>(slowest) < kLeastBigShare * static_cast<double>(fastest);
  std::vector<int> big;
  for (size_t i = 0; i < cpus.size(); ++i) {
    if (!is_mixed || speeds[i] > slowest) big.push_back(cpus[i]);
  }
  return big;
}

#if defined(__aarch64__) && defined(__linux__)
std::vector<int> big_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {};
  std::vector<int> allowed;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) allowed.push_back(cpu);
  }
  std::vector<int> big = big_cores_among(allowed, "");
  if (big.size() == allowed.size()) big.clear();
  return big;
}

void stay_on(std::span<const int> cpus) {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(0, sizeof mask, &mask);
}
#else
std::vector<int> big_cores() { return {}; }
void stay_on(std::span<const int> /*cpus*/) {}
#endif

}  // namespace tenspeed
