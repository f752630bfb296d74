#pragma once

// AddressSanitizer guards only the ends of heap blocks. Code that cuts tensors from larger blocks helps it with these.

#include <cstddef>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define TENSPEED_ASAN
#include <sanitizer/asan_interface.h>
#endif
#endif

namespace tenspeed {

#ifdef TENSPEED_ASAN
constexpr bool kAddressSanitizer = true;
inline void set_accessible(const void* address, size_t bytes, bool accessible) {
  (accessible ? __asan_unpoison_memory_region : __asan_poison_memory_region)(address, bytes);
}
#else
constexpr bool kAddressSanitizer = false;
inline void set_accessible(const void* /*address*/, size_t /*bytes*/, bool /*accessible*/) {}
#endif

}  // namespace tenspeed
