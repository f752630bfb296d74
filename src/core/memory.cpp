#include "core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

#include "core/check.h"

namespace tenspeed {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

[[noreturn]] void out_of_memory(size_t bytes) {
  fail(ErrorCode::RuntimeException, "out of memory: cannot allocate {} bytes", bytes);
}

// The system may grant more than it has, and kill the process when the pages are touched.
void refuse_more_than_the_machine_has(size_t bytes) {
  static const size_t physical =
      static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (bytes > physical) out_of_memory(bytes);
}

void* align_up(void* address, size_t alignment) {
  return static_cast<std::byte*>(address) + (-reinterpret_cast<uintptr_t>(address) & (alignment - 1));
}

}  // namespace

std::shared_ptr<void> allocate(size_t bytes) {
  refuse_more_than_the_machine_has(bytes);
  // Aligning by hand keeps small blocks in malloc's per-thread cache, which aligned_alloc bypasses.
  void* block = std::malloc(bytes + kAlignment);
  if (block == nullptr) out_of_memory(bytes);
  return {align_up(block, kAlignment), [block](void*) { std::free(block); }};
}

std::shared_ptr<void> allocate_pages(size_t bytes) {
  if (bytes < kHugePage / 2) return allocate(bytes);
  refuse_more_than_the_machine_has(bytes);
  const size_t length = bytes + 2 * kHugePage;
  void* block = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) out_of_memory(bytes);
#ifdef MADV_HUGEPAGE
  madvise(block, length, MADV_HUGEPAGE);
#endif
  return {align_up(block, kHugePage), [block, length](void*) { munmap(block, length); }};
}

}  // namespace tenspeed
