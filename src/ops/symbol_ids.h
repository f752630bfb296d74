#pragma once

#include <cstdint>

namespace tenspeed {

/// An id that no symbolic dimension of this process has.
uint64_t new_symbol_id();

/// For a graph from another process, whose symbols all have ids below `end`.
void reserve_symbol_ids(uint64_t end);

}  // namespace tenspeed
