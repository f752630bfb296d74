#include "watchdog.h"

#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <new>

namespace tenspeed::fuzz {
namespace {

constexpr int kTickMicroseconds = 10'000;
constexpr int kTicksOfARun = 4;
constexpr int kTicksOfAHang = 1000;
constexpr size_t kMostBytes = size_t{4} << 20;

const int kLimitIsSet = setenv("TENSPEED_MEMORY_LIMIT", std::to_string(kMostBytes / 2).c_str(), 1);

RunOptions run_options;
std::atomic<int> ticks = 0;
std::atomic<int> last_tick_of_run = 0;
std::atomic<bool> is_watching = false;

void tick(int /*signal*/) {
  if (++ticks >= last_tick_of_run) run_options.terminate = true;
  if (ticks != kTicksOfAHang) return;
  constexpr std::string_view kMessage = "\nthe model hangs\n";
  [[maybe_unused]] const auto written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::abort();
}

void set_timer(int microseconds) {
  const itimerval timer{{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

}  // namespace

Watchdog::Watchdog() {
  ticks = 0;
  is_watching = true;
  std::signal(SIGPROF, tick);
  set_timer(kTickMicroseconds);
}

Watchdog::~Watchdog() {
  set_timer(0);
  is_watching = false;
}

const RunOptions* Watchdog::options_for_a_run() {
  last_tick_of_run = ticks + kTicksOfARun;
  run_options.terminate = false;
  return &run_options;
}

}  // namespace tenspeed::fuzz

// AddressSanitizer's own operator new cannot throw.
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  using namespace tenspeed::fuzz;
  return is_watching && bytes > kMostBytes ? nullptr : std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* block = operator new(bytes, std::nothrow)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

// The sanitizers ask for these. Short allocation traces and a small quarantine double the speed.
extern "C" const char* __asan_default_options() {
  return "handle_abort=1:handle_sigill=1:malloc_context_size=0:quarantine_size_mb=16";
}
extern "C" const char* __ubsan_default_options() { return "halt_on_error=1:print_stacktrace=1"; }
