#include "ops/symbol_ids.h"

#include <atomic>

namespace tenspeed {
namespace {

std::atomic<uint64_t> next_id = 0;

}  // namespace

uint64_t new_symbol_id() { return next_id++; }

void reserve_symbol_ids(uint64_t end) {
  uint64_t next = next_id;
  while (next < end && !next_id.compare_exchange_weak(next, end)) {
  }
}

}  // namespace tenspeed
