#pragma once

#include <cstdint>
#include <mutex>

namespace tenspeed {

int64_t process_id();
int64_t thread_id();

/// A lock on the object that `fork` waits for, so that no child finds it held by a thread that the child lacks.
/// Objects share these locks: hold one for a few instructions, and take no other meanwhile.
[[nodiscard]] std::unique_lock<std::mutex> lock_briefly(const void* object);

}  // namespace tenspeed
