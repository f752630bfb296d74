#include "core/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/big_cores.h"
#include "core/cpu_count.h"
#include "core/float_mode.h"
#include "core/memory.h"

namespace tenspeed::detail {
namespace {

// Long enough to bridge the serial steps between two parallel ones, since waking a sleeper takes tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{300};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Returns false if the condition did not come true in time.
template <class Condition>
bool spin_until(const Condition& condition) {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (condition()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Job {
 public:
  Job(int threads, int64_t count, TaskFunction function, const void* closure)
      : threads_(threads), count_(count), function_(function), closure_(closure) {
    for (int share = 0; share < threads; ++share) shares_[share].next = first_of(share);
  }

  void work(int thread) {
    const FloatMode like_the_caller(flushes_denormals_);
    for (int i = 0; i < threads_; ++i) {
      const int share = (thread + i) % threads_;
      const std::atomic_ref next(shares_[share].next);
      const int64_t end = first_of(share + 1);
      for (int64_t task = 0; (task = next.fetch_add(1, std::memory_order_relaxed)) < end;) {
        function_(closure_, task, thread);
      }
    }
  }

 private:
  struct alignas(kAlignment) Share {
    int64_t next;
  };

  int64_t first_of(int share) const { return count_ * share / threads_; }

  int threads_;
  int64_t count_;
  TaskFunction function_;
  const void* closure_;
  bool flushes_denormals_ = FloatMode::flushes_denormals();
  Share shares_[kMostThreads];
};

class alignas(kAlignment) Worker {
 public:
  /// Before the first offer.
  void keep_on(std::vector<int> cpus) { cpus_ = std::move(cpus); }

  /// Returns false if the worker is busy.
  bool offer(Job& job, int thread) {
    State idle = State::Idle;
    if (!state_.compare_exchange_strong(idle, State::Reserved)) return false;
    if (!thread_.joinable() && !start()) return false;  // stays reserved, so it is not tried again
    job_ = &job;
    thread_index_ = thread;
    state_ = State::Offered;
    if (sleeping_) wake();
    return true;
  }

  /// Takes the offer back, so that a slow wake-up costs the caller nothing, or waits for the work to be done.
  void release() {
    State offered = State::Offered;
    if (state_.compare_exchange_strong(offered, State::Idle)) return;
    const auto done = [&] { return state_ == State::Done; };
    if (!spin_until(done)) {
      std::unique_lock lock(mutex_);
      awaited_ = true;
      changed_.wait(lock, done);
      awaited_ = false;
    }
    state_ = State::Idle;
  }

 private:
  enum class State { Idle, Reserved, Offered, Working, Done };

  bool start() {
    try {
      thread_ = std::thread([this] { serve(); });
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  void wake() {
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  void serve() {
    if (!cpus_.empty()) stay_on(cpus_);
    const auto called = [&] { return state_ == State::Offered; };
    for (;;) {
      if (!spin_until(called)) {
        // Even an offer that was taken back is a reason to spin again: the next one is probably near.
        std::unique_lock lock(mutex_);
        sleeping_ = true;
        if (!called()) changed_.wait(lock);
        sleeping_ = false;
      }
      State offered = State::Offered;
      if (!state_.compare_exchange_strong(offered, State::Working)) continue;
      job_->work(thread_index_);
      state_ = State::Done;
      if (awaited_) wake();
    }
  }

  std::atomic<State> state_ = State::Idle;
  std::atomic<bool> sleeping_ = false;
  std::atomic<bool> awaited_ = false;
  Job* job_ = nullptr;
  int thread_index_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<int> cpus_;  // empty for any
  std::thread thread_;
};

struct Pool {
  /// Work goes to the first idle workers, so those get the big cores, but for one that is left to the caller.
  Pool() {
    const std::vector<int> big = big_cores();
    for (int i = 0; i < size && i + 1 < std::ssize(big); ++i) workers[i].keep_on(big);
  }

  int size = std::min(usable_cpus().hardware_threads, kMostThreads) - 1;
  std::unique_ptr<Worker[]> workers = std::make_unique<Worker[]>(size);
};

/// Never destroyed: another thread may still be in a run while the process exits.
constinit std::atomic<Pool*> current_pool = nullptr;

// A child has none of the threads, and their locks may be held for ever.
[[gnu::constructor]] void prepare_for_forks() {
  pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
}

const Pool& the_pool() {
  Pool* pool = current_pool;
  if (pool != nullptr) return *pool;
  auto made = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(pool, made.get()) ? *made.release() : *pool;
}

}  // namespace

void run_tasks(int threads, int64_t count, TaskFunction function, const void* closure) {
  const Pool& pool = the_pool();
  threads = static_cast<int>(std::min<int64_t>({threads, count, pool.size + 1}));
  Job job(threads, count, function, closure);
  Worker* helpers[kMostThreads];
  int helper_count = 0;
  for (int i = 0; i < pool.size && helper_count + 1 < threads; ++i) {
    if (pool.workers[i].offer(job, helper_count + 1)) helpers[helper_count++] = &pool.workers[i];
  }
  job.work(0);
  for (int i = 0; i < helper_count; ++i) helpers[i]->release();
}

}  // namespace tenspeed::detail
