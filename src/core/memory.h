#pragma once

#include <cstddef>
#include <memory>

namespace tenspeed {

/// A cache line, and the widest vector.
constexpr size_t kAlignment = 64;

/// Uninitialised heap memory. Like the next function, throws an Error if there is not enough.
std::shared_ptr<void> allocate(size_t bytes);

/// For memory that is long-lived and hot. A large block lies on huge pages, and goes back to the system when released.
std::shared_ptr<void> allocate_pages(size_t bytes);

}  // namespace tenspeed
