#include "core/process.h"

#include <pthread.h>
#include <unistd.h>

#include "core/memory.h"

namespace tenspeed {
namespace {

struct alignas(kAlignment) Lock {
  std::mutex mutex;
};

// A prime number of them, since addresses are multiples of powers of two.
constinit Lock locks[17];

void lock_all() {
  for (Lock& lock : locks) lock.mutex.lock();
}

void unlock_all() {
  for (Lock& lock : locks) lock.mutex.unlock();
}

[[gnu::constructor]] void prepare_for_forks() { pthread_atfork(lock_all, unlock_all, unlock_all); }

}  // namespace

int64_t process_id() { return getpid(); }
int64_t thread_id() { return gettid(); }

std::unique_lock<std::mutex> lock_briefly(const void* object) {
  return std::unique_lock(locks[reinterpret_cast<uintptr_t>(object) % std::size(locks)].mutex);
}

}  // namespace tenspeed
