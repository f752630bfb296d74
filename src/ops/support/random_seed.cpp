#include "ops/support/random_seed.h"

#include <atomic>
#include <random>

namespace tenspeed {
namespace {

constinit std::atomic<bool> is_seeded = false;
constinit std::atomic<uint32_t> next_seed = 0;

}  // namespace

uint32_t next_random_seed() {
  // A wide step keeps the sequences of neighbouring seeds apart.
  constexpr uint32_t kStep = 0x9E3779B9;
  return is_seeded ? next_seed.fetch_add(kStep) : std::random_device()();
}

void set_random_seed(int64_t seed) {
  next_seed = static_cast<uint32_t>(seed ^ seed >> 32);
  is_seeded = true;
}

}  // namespace tenspeed
