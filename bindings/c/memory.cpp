#include "core/memory.h"

#include <cstdlib>
#include <mutex>

#include "objects.h"
#include "tenspeed/gpu.h"

/// Each session plans its own memory and packs its own weights, so these hold nothing.
struct OrtArenaCfg {};
struct OrtPrepackedWeightsContainer {};

namespace tenspeed::c {
namespace {

void* allocate_aligned(OrtAllocator* /*self*/, size_t bytes) {
  void* block = nullptr;
  return bytes > 0 && posix_memalign(&block, kAlignment, bytes) == 0 ? block : nullptr;
}

OrtStatus* report_no_statistics(const OrtAllocator* /*self*/, OrtKeyValuePairs** out) {
  *out = new (std::nothrow) OrtKeyValuePairs;
  return nullptr;
}

/// There is one for each GPU, and it lasts as long as the process.
struct GpuAllocator : OrtAllocator {
  static GpuAllocator& of(int device) {
    constexpr uint32_t kNvidia = 0x10DE;
    static std::mutex mutex;
    static auto& all = *new std::map<int, GpuAllocator>();
    const std::lock_guard lock(mutex);
    const auto [entry, is_new] = all.try_emplace(device);
    if (is_new)
      entry->second.memory = {
          .name = "Cuda", .id = device, .device_type = OrtMemoryInfoDeviceType_GPU, .vendor = kNvidia};
    return entry->second;
  }

  GpuAllocator()
      : OrtAllocator{.version = ORT_API_VERSION,
                     .Alloc = take,
                     .Free = give_back,
                     .Info = [](const OrtAllocator* self) { return &static_cast<const GpuAllocator*>(self)->memory; },
                     .Reserve = take,
                     .GetStats = report_no_statistics} {}

  static void* take(OrtAllocator* allocator, size_t bytes) try {
    auto& self = *static_cast<GpuAllocator*>(allocator);
    Tensor block = gpu::allocate(self.memory.id, DType::UInt8, {static_cast<int64_t>(bytes)});
    const std::lock_guard lock(self.mutex);
    return self.blocks.emplace(block.raw(), block).first->first;
  } catch (const std::exception&) {
    return nullptr;
  }

  static void give_back(OrtAllocator* allocator, void* block) {
    auto& self = *static_cast<GpuAllocator*>(allocator);
    const std::lock_guard lock(self.mutex);
    self.blocks.erase(block);
  }

  OrtMemoryInfo memory;
  std::mutex mutex;
  std::map<void*, Tensor> blocks;
};

OrtMemoryInfo* make_memory_info(std::string_view name, OrtAllocatorType allocator, int id, OrtMemType type) {
  const bool is_host = name == "Cpu" || name.ends_with("Pinned");
  return new OrtMemoryInfo{std::string(name), allocator, id, type,
                           is_host ? OrtMemoryInfoDeviceType_CPU : OrtMemoryInfoDeviceType_GPU};
}

void add_memory_info(OrtApi& api) {
  using Info = const OrtMemoryInfo&;
  set(api.CreateMemoryInfo, [](std::string_view name, OrtAllocatorType allocator, int id, OrtMemType type,
                               OrtMemoryInfo*& out) { out = make_memory_info(name, allocator, id, type); });
  set(api.CreateCpuMemoryInfo, [](OrtAllocatorType allocator, OrtMemType type, OrtMemoryInfo*& out) {
    out = make_memory_info("Cpu", allocator, 0, type);
  });
  set(api.CreateMemoryInfo_V2,
      [](const char* name, OrtMemoryInfoDeviceType device, uint32_t vendor, int32_t id, OrtDeviceMemoryType type,
         size_t /*alignment*/, OrtAllocatorType allocator, OrtMemoryInfo*& out) {
        out = new OrtMemoryInfo{text(name), allocator, id, OrtMemTypeDefault, device, type, vendor};
      });
  set(api.CompareMemoryInfo, [](Info a, Info b, int& out) {
    const bool same = a.name == b.name && a.allocator_type == b.allocator_type && a.id == b.id &&
                      a.memory_type == b.memory_type && a.device_type == b.device_type;
    out = same ? 0 : -1;
  });
  set(api.MemoryInfoGetName, [](Info info, const char*& out) { out = info.name.c_str(); });
  set(api.MemoryInfoGetId, [](Info info, int& out) { out = info.id; });
  set(api.MemoryInfoGetMemType, [](Info info, OrtMemType& out) { out = info.memory_type; });
  set(api.MemoryInfoGetType, [](Info info, OrtAllocatorType& out) { out = info.allocator_type; });
  api.MemoryInfoGetDeviceType = [](const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* out) {
    *out = info->device_type;
  };
  api.MemoryInfoGetDeviceMemType = [](const OrtMemoryInfo* info) { return info->device_memory_type; };
  api.MemoryInfoGetVendorId = [](const OrtMemoryInfo* info) { return info->vendor; };
  set_releases(api.ReleaseMemoryInfo);
}

void add_allocators(OrtApi& api) {
  const auto host_allocator = [](auto /*owner*/, const OrtMemoryInfo& memory, OrtAllocator*& out) {
    require_host_memory(memory);
    out = &default_allocator();
  };
  const auto any_allocator = [](auto /*owner*/, const OrtMemoryInfo& memory, OrtAllocator*& out) {
    const int device = device_of(memory);
    out = device == kOnHost ? &default_allocator() : &GpuAllocator::of(device);
  };
  set(api.CreateAllocator, any_allocator);
  set(api.GetSharedAllocator, any_allocator);
  set(api.KernelContext_GetAllocator, host_allocator);
  set(api.KernelInfoGetAllocator,
      [](auto /*info*/, OrtMemType /*type*/, OrtAllocator*& out) { out = &default_allocator(); });
  set(api.GetAllocatorWithDefaultOptions, [](OrtAllocator*& out) { out = &default_allocator(); });
  api.ReleaseAllocator = [](OrtAllocator* /*lasts_for_ever*/) {};
  set(api.AllocatorAlloc,
      [](OrtAllocator& allocator, size_t bytes, void*& out) { out = allocate_with(allocator, bytes); });
  set(api.AllocatorFree, [](OrtAllocator& allocator, void* block) { allocator.Free(&allocator, block); });
  set(api.AllocatorGetInfo,
      [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) { out = allocator.Info(&allocator); });
  set(api.AllocatorGetStats, [](const OrtAllocator& allocator, OrtKeyValuePairs*& out) {
    constexpr uint32_t kFirstVersionWithStatistics = 23;
    const bool has_own = allocator.version >= kFirstVersionWithStatistics && allocator.GetStats != nullptr;
    throw_if_failed((has_own ? allocator.GetStats : report_no_statistics)(&allocator, &out));
  });
}

void add_sharing(OrtApi& api) {
  set(api.CreateArenaCfg, [](size_t, int, int, int, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  set(api.CreateArenaCfgV2, [](auto /*keys*/, auto /*values*/, size_t, OrtArenaCfg*& out) { out = new OrtArenaCfg; });
  set(api.CreatePrepackedWeightsContainer,
      [](OrtPrepackedWeightsContainer*& out) { out = new OrtPrepackedWeightsContainer; });
  accept(api.CreateAndRegisterAllocator, api.CreateAndRegisterAllocatorV2, api.RegisterAllocator,
         api.UnregisterAllocator);
  set_releases(api.ReleaseArenaCfg, api.ReleasePrepackedWeightsContainer);
}

}  // namespace

const OrtMemoryInfo& cpu_memory() {
  static const OrtMemoryInfo* const memory = new OrtMemoryInfo;
  return *memory;
}

static bool is_of_host(const OrtMemoryInfo& memory) {
  return memory.device_type == OrtMemoryInfoDeviceType_CPU ||
         memory.device_memory_type == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

void require_host_memory(const OrtMemoryInfo& memory) {
  require(is_of_host(memory), "the memory must be the CPU's, got '{}'", memory.name);
}

const OrtMemoryInfo& memory_of(int device) {
  return device == kOnHost ? cpu_memory() : GpuAllocator::of(device).memory;
}

int device_of(const OrtMemoryInfo& memory) {
  if (is_of_host(memory)) return kOnHost;
  require(memory.name == "Cuda" && memory.id >= 0 && memory.id < gpu::device_count(),
          "the memory must be the CPU's, or 'Cuda' with one of {} GPUs, got '{}' with {}", gpu::device_count(),
          memory.name, memory.id);
  return memory.id;
}

const Value& on_host(const OrtValue& value) {
  require(value.device == kOnHost, "expected a value on the host, got {} on GPU {}", value.value, value.device);
  return value.value;
}

bool is_default(const OrtAllocator& allocator) { return allocator.Alloc == allocate_aligned; }

OrtAllocator& default_allocator() {
  static OrtAllocator allocator{.version = ORT_API_VERSION,
                                .Alloc = allocate_aligned,
                                .Free = [](OrtAllocator* /*self*/, void* block) { std::free(block); },
                                .Info = [](const OrtAllocator* /*self*/) { return &cpu_memory(); },
                                .Reserve = allocate_aligned,
                                .GetStats = report_no_statistics};
  return allocator;
}

void* allocate_with(OrtAllocator& allocator, size_t bytes) {
  void* block = allocator.Alloc(&allocator, bytes);
  if (block == nullptr && bytes > 0) fail(ErrorCode::Fail, "the allocator could not give {} bytes", bytes);
  return block;
}

char* copy_string(std::string_view string, OrtAllocator& allocator) {
  auto* copy = static_cast<char*>(allocate_with(allocator, string.size() + 1));
  copy[string.copy(copy, string.size())] = '\0';
  return copy;
}

char** copy_strings(std::span<const std::string> strings, OrtAllocator& allocator) {
  if (strings.empty()) return nullptr;
  auto** copies = static_cast<char**>(allocate_with(allocator, strings.size() * sizeof(char*)));
  for (size_t i = 0; i < strings.size(); ++i) copies[i] = copy_string(strings[i], allocator);
  return copies;
}

void add_memory(OrtApi& api) {
  add_memory_info(api);
  add_allocators(api);
  add_sharing(api);
}

}  // namespace tenspeed::c
