#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kAddressBytes = size_t{256} << 30;
constexpr size_t kCapacity = size_t{8} << 30;
constexpr size_t kGuardBytes = 256;

struct Allocation {
  size_t bytes;
  int device;
};
using Allocations = std::map<const char*, Allocation>;

Allocations& on_devices = *new Allocations();
Allocations& pinned = *new Allocations();
// Addresses are never used twice.
char* const kRegion =
    static_cast<char*>(mmap(nullptr, kAddressBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
size_t region_used = 0;
size_t bytes_in_use = 0;
int access_depth = 0;

const Allocations::value_type* find(const Allocations& allocations, const void* pointer) {
  auto after = allocations.upper_bound(static_cast<const char*>(pointer));
  if (after == allocations.begin()) return nullptr;
  --after;
  return pointer < after->first + after->second.bytes ? &*after : nullptr;
}

size_t pages_for(size_t bytes) { return (bytes + 2 * kGuardBytes + kPage - 1) / kPage * kPage; }
char* pointer_at(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

CUresult copy(void* target, const void* source, size_t bytes, CUstream stream) {
  const auto locked = lock();
  for (const void* end : {static_cast<const void*>(target), source}) {
    const bool is_in_region = end >= kRegion && end < kRegion + kAddressBytes;
    expect(!is_in_region || is_on_device(end, bytes), "a copy must stay inside its allocation");
  }
  const auto is_pageable = [](const void* pointer) { return !is_on_device(pointer, 1) && !is_pinned(pointer); };
  if (is_pageable(source) || is_pageable(target)) count("pageable copies");
  if (is_on_device(source, 1) != is_on_device(target, 1)) count(is_on_device(target, 1) ? "uploads" : "downloads");
  if (is_pageable(source)) {
    const auto* first = static_cast<const char*>(source);
    enqueue(stream, [target, staged = std::vector(first, first + bytes)] {
      std::memcpy(target, staged.data(), staged.size());
    });
  } else {
    enqueue(stream, [=] { std::memcpy(target, source, bytes); });
  }
  return is_pageable(target) ? cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

}  // namespace

DeviceAccess::DeviceAccess() {
  if (access_depth++ == 0) mprotect(kRegion, region_used, PROT_READ | PROT_WRITE);
}

DeviceAccess::~DeviceAccess() {
  if (--access_depth == 0) mprotect(kRegion, region_used, PROT_NONE);
}

bool is_on_device(const void* pointer, size_t bytes) {
  const auto* found = find(on_devices, pointer);
  return found != nullptr && static_cast<const char*>(pointer) + bytes <= found->first + found->second.bytes;
}

bool is_pinned(const void* pointer) { return find(pinned, pointer) != nullptr; }

}  // namespace emulator

using namespace emulator;

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const auto locked = lock();
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (bytes > kCapacity - bytes_in_use) return CUDA_ERROR_OUT_OF_MEMORY;
  count("allocations");
  char* pages = kRegion + region_used;
  region_used += pages_for(bytes);
  bytes_in_use += bytes;
  mprotect(pages, pages_for(bytes), PROT_READ | PROT_WRITE);
  std::memset(pages, 0xFF, pages_for(bytes));
  mprotect(pages, pages_for(bytes), PROT_NONE);
  on_devices[pages + kGuardBytes] = {bytes, current_device()};
  *address = reinterpret_cast<CUdeviceptr>(pages + kGuardBytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const auto locked = lock();
  finish_all();
  count("frees");
  const size_t bytes = on_devices.at(pointer_at(address)).bytes;
  char* pages = pointer_at(address) - kGuardBytes;
  mprotect(pages, pages_for(bytes), PROT_READ);
  const auto is_intact = [](const char* guard) {
    return std::count(guard, guard + kGuardBytes, '\xFF') == kGuardBytes;
  };
  expect(is_intact(pages) && is_intact(pointer_at(address) + bytes), "a kernel has written outside an allocation");
  mprotect(pages, pages_for(bytes), PROT_NONE);
  madvise(pages, pages_for(bytes), MADV_DONTNEED);
  on_devices.erase(pointer_at(address));
  bytes_in_use -= bytes;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  const auto locked = lock();
  *free = kCapacity - bytes_in_use;
  *total = kCapacity;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  const auto locked = lock();
  count("allocations");
  *pointer = std::malloc(bytes);
  pinned[static_cast<char*>(*pointer)] = {bytes, current_device()};
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* pointer) {
  const auto locked = lock();
  finish_all();
  pinned.erase(static_cast<char*>(pointer));
  std::free(pointer);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* names, void** values, CUdeviceptr address) {
  const auto locked = lock();
  const auto* found = find(on_devices, pointer_at(address));
  for (unsigned i = 0; i < count && found != nullptr; ++i) {
    if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) *static_cast<unsigned*>(values[i]) = CU_MEMORYTYPE_DEVICE;
    if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *static_cast<int*>(values[i]) = found->second.device;
    if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) *static_cast<const char**>(values[i]) = found->first;
    if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) *static_cast<size_t*>(values[i]) = found->second.bytes;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return copy(pointer_at(target), pointer_at(source), bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return copy(pointer_at(target), pointer_at(source), bytes, stream);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void* source, size_t bytes, CUstream stream) {
  return copy(pointer_at(target), source, bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* target, CUdeviceptr source, size_t bytes, CUstream stream) {
  return copy(target, pointer_at(source), bytes, stream);
}
