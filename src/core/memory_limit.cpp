#include "core/memory_limit.h"

#ifdef __EMSCRIPTEN__
#include <emscripten/heap.h>
#else
#include <sys/sysinfo.h>
#endif

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>

#include "core/check.h"

namespace tenspeed {
namespace {

size_t memory_of_the_machine() {
#ifdef __EMSCRIPTEN__
  return emscripten_get_heap_max();
#else
  struct sysinfo machine {};
  sysinfo(&machine);
  size_t memory = size_t{machine.totalram} * machine.mem_unit;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t quota = 0; std::ifstream(path) >> quota) memory = std::min(memory, quota);
  }
  return memory + size_t{machine.totalswap} * machine.mem_unit;
#endif
}

size_t parse_limit(std::string_view text) {
  int64_t bytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes);
  require(error == std::errc() && end == text.data() + text.size() && bytes > 0,
          "TENSPEED_MEMORY_LIMIT must be a positive number of bytes, got '{}'", text);
  return bytes;
}

}  // namespace

size_t memory_limit() {
  static const size_t limit = [] {
    const char* given = std::getenv("TENSPEED_MEMORY_LIMIT");
    return given != nullptr && *given != '\0' ? parse_limit(given) : memory_of_the_machine();
  }();
  return limit;
}

void fail_out_of_memory(uint64_t bytes) {
  fail(ErrorCode::RuntimeException, "out of memory: cannot allocate {} bytes; the limit is {} in all", bytes,
       memory_limit());
}

void require_memory(int64_t count, size_t item_bytes) {
  uint64_t bytes = 0;
  if (__builtin_mul_overflow(count, item_bytes, &bytes)) bytes = UINT64_MAX;
  if (bytes > memory_limit()) fail_out_of_memory(bytes);
}

}  // namespace tenspeed
