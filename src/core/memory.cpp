#include "core/memory.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>

#include "core/address_sanitizer.h"
#include "core/memory_limit.h"

namespace tenspeed {
namespace {

#ifdef __EMSCRIPTEN__
// Its mmap is a malloc that also clears the block.
constexpr bool kHasPages = false;
#else
constexpr bool kHasPages = true;
#endif
constexpr size_t kHugePage = size_t{2} << 20;
// Threads would contend for the counter over smaller blocks, which hardly add to it.
constexpr size_t kLeastCounted = 4096;

std::atomic<size_t> bytes_in_use = 0;

void uncount(size_t bytes) {
  if (bytes >= kLeastCounted) bytes_in_use -= bytes;
}

void count(size_t bytes) {
  if (bytes < kLeastCounted) return;
  const size_t limit = memory_limit();
  size_t before = bytes_in_use;
  do {
    if (bytes > limit - before) fail_out_of_memory(bytes);
  } while (!bytes_in_use.compare_exchange_weak(before, before + bytes));
}

[[noreturn]] void refused_by_the_system(size_t bytes) {
  uncount(bytes);
  fail_out_of_memory(bytes);
}

void* align_up(void* address, size_t alignment) {
  return static_cast<std::byte*>(address) + (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
  count(bytes);
  // Aligning by hand keeps small blocks in malloc's per-thread cache, which aligned_alloc bypasses.
  void* block = std::malloc(bytes + kAlignment);
  if (block == nullptr) refused_by_the_system(bytes);
  void* aligned = align_up(block, kAlignment);
  set_accessible(block, bytes + kAlignment, false);
  set_accessible(aligned, bytes, true);
  return {aligned, [block, bytes](void*) {
            std::free(block);
            uncount(bytes);
          }};
}

std::shared_ptr<void> allocate_pages(size_t bytes) {
  if (bytes < kHugePage / 2 || kAddressSanitizer || !kHasPages) return allocate(bytes);
  count(bytes);
  const size_t length = bytes + 2 * kHugePage;
  void* block = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) refused_by_the_system(bytes);
#ifdef MADV_HUGEPAGE
  madvise(block, length, MADV_HUGEPAGE);
#endif
  return {align_up(block, kHugePage), [block, length, bytes](void*) {
            munmap(block, length);
            uncount(bytes);
          }};
}

}  // namespace tenspeed
