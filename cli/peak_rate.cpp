#include "peak_rate.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/thread_pool.h"
#include "cpu/isa.h"

namespace tenspeed::cli {

double peak_flops_per_second(const Report& report) {
  // The best of many trials of about a millisecond, since few of them are disturbed.
  constexpr int kTrials = 50;
  constexpr int64_t kTurns = 500'000;
  const cpu::Kernels& kernels = cpu::select_kernels(report.instruction_set);
  double peak = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::atomic<int64_t> flops = 0;
    const auto start = std::chrono::steady_clock::now();
    parallel_for(report.threads, report.threads,
                 [&](int64_t /*task*/, int /*thread*/) { flops += kernels.multiply_add_in_registers(kTurns); });
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    peak = std::max(peak, static_cast<double>(flops) / time.count());
  }
  return peak;
}

}  // namespace tenspeed::cli
