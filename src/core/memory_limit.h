#pragma once

// The system grants more memory than it has, and kills the process when the pages are touched. So sizes that come from
// a model are compared with a limit first: the memory of the machine or the container, or TENSPEED_MEMORY_LIMIT.

#include <cstddef>
#include <cstdint>

namespace tenspeed {

size_t memory_limit();

[[noreturn]] void fail_out_of_memory(uint64_t bytes);

/// Throws if no block can be so large, as one of 2 GiB cannot where addresses have 32 bits.
inline size_t block_size(int64_t bytes) {
  if (static_cast<ptrdiff_t>(bytes) != bytes) fail_out_of_memory(bytes);
  return static_cast<size_t>(bytes);
}

/// Throws if `count` items of `item_bytes` are beyond the limit by themselves. For what `allocate` does not provide.
void require_memory(int64_t count, size_t item_bytes);

}  // namespace tenspeed
