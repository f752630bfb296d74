#include "diagnose/peak_rate.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "core/memory.h"
#include "core/memory_limit.h"
#include "core/thread_pool.h"
#include "cpu/isa.h"

namespace tenspeed::diagnose {
namespace {

/// The best of many trials, since few of them are disturbed. `work` is done once for each thread, and returns its
/// amount.
template <class Work>
double best_rate(int trials, int threads, const Work& work) {
  double peak = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::atomic<int64_t> amount = 0;
    const auto start = std::chrono::steady_clock::now();
    parallel_for(threads, threads, [&](int64_t task, int /*thread*/) { amount += work(task); });
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    peak = std::max(peak, static_cast<double>(amount) / time.count());
  }
  return peak;
}

}  // namespace

double peak_flops_per_second(const Report& report) {
  // Each trial takes about a millisecond.
  constexpr int kTrials = 50;
  constexpr int64_t kTurns = 500'000;
  const cpu::Kernels& kernels = cpu::select_kernels(report.instruction_set);
  return best_rate(kTrials, report.threads,
                   [&](int64_t /*task*/) { return kernels.multiply_add_in_registers(kTurns); });
}

ReadRates peak_bytes_per_second(const Report& report) {
  constexpr size_t kBeyondCaches = size_t{256} << 20;
  constexpr int64_t kSlices = 8;
  constexpr int64_t kCachedFloats = 32768;
  constexpr int kCachedTurns = 200;
  constexpr int kTrials = 3 * kSlices;
  constexpr int64_t kFloatBytes = sizeof(float);
  const cpu::Kernels& kernels = cpu::select_kernels(report.instruction_set);
  const auto floats = static_cast<int64_t>(std::min(kBeyondCaches, memory_limit() / 8) / sizeof(float));
  const int64_t share = floats / report.threads;
  const std::shared_ptr<void> block = allocate_pages(floats * sizeof(float));
  const auto share_of = [&](int64_t task) { return static_cast<float*>(block.get()) + task * share; };
  parallel_for(report.threads, report.threads,
               [&](int64_t task, int /*thread*/) { std::fill_n(share_of(task), share, 1.0F); });

  ReadRates rates;
  // A short trial is rarely interrupted, and the other slices have pushed its own out of the caches.
  const int64_t slice = share / kSlices;
  for (int trial = 0; trial < kTrials; ++trial) {
    const auto read_slice = [&](int64_t task) {
      kernels.sum(share_of(task) + trial % kSlices * slice, slice);
      return slice * kFloatBytes;
    };
    rates.memory = std::max(rates.memory, best_rate(1, report.threads, read_slice));
  }
  const int64_t cached = std::min(share, kCachedFloats);
  rates.cache = best_rate(kTrials, report.threads, [&](int64_t task) {
    for (int turn = 0; turn < kCachedTurns; ++turn) kernels.sum(share_of(task), cached);
    return kCachedTurns * cached * kFloatBytes;
  });
  return rates;
}

}  // namespace tenspeed::diagnose
