#pragma once

// The system grants more memory than it has, and kills the process when the pages are touched. So sizes that come from
// a model are compared with a limit first: the memory of the machine or the container, or TENSPEED_MEMORY_LIMIT.

#include <cstddef>
#include <cstdint>

namespace tenspeed {

size_t memory_limit();

[[noreturn]] void fail_out_of_memory(size_t bytes);

/// Throws if `count` items of `item_bytes` are beyond the limit by themselves. For what `allocate` does not provide.
void require_memory(int64_t count, size_t item_bytes);

}  // namespace tenspeed
