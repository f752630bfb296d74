#include "cuda/driver/gpu.h"

#include <array>
#include <map>
#include <mutex>

#include "core/check.h"

namespace tenspeed::cuda {
namespace {

constexpr int kLeastArchitecture = 75;

Gpu open_gpu(int number) {
  CUdevice device = 0;
  CALL_DRIVER(cuDeviceGet, &device, number);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    CALL_DRIVER(cuDeviceGetAttribute, &value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  CALL_DRIVER(cuDeviceGetName, name.data(), static_cast<int>(name.size()) - 1, device);
  Gpu gpu{.number = number,
          .name = name.data(),
          .architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                          attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          .processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .most_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  if (gpu.architecture < kLeastArchitecture) {
    fail(ErrorCode::EPFail, "expected compute capability 7.5 or later, got {}.{} on GPU {} ({})", gpu.architecture / 10,
         gpu.architecture % 10, number, gpu.name);
  }
  CALL_DRIVER(cuDevicePrimaryCtxRetain, &gpu.context, device);
  return gpu;
}

}  // namespace

int Gpu::count() {
  int count = 0;
  CALL_DRIVER(cuDeviceGetCount, &count);
  return count;
}

const Gpu& Gpu::at(int number) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu>();
  const std::lock_guard lock(mutex);
  if (const auto found = gpus.find(number); found != gpus.end()) return found->second;
  require(number >= 0 && number < count(), "expected a GPU from 0 to {}, got {}", count() - 1, number);
  return gpus.emplace(number, open_gpu(number)).first->second;
}

Current::~Current() {
  CUcontext context = nullptr;
  if (is_pushed_) DRIVER(cuCtxPopCurrent)(&context);
}

OwnedStream create_stream(const Gpu& gpu) {
  const Current current(gpu);
  CUstream stream = nullptr;
  CALL_DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return own(gpu, stream, DRIVER(cuStreamDestroy));
}

OwnedEvent create_event(const Gpu& gpu, bool keeps_time) {
  const Current current(gpu);
  CUevent event = nullptr;
  CALL_DRIVER(cuEventCreate, &event, keeps_time ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING);
  return own(gpu, event, DRIVER(cuEventDestroy));
}

std::shared_ptr<void> allocate_pinned(const Gpu& gpu, size_t bytes) {
  const Current current(gpu);
  void* memory = nullptr;
  CALL_DRIVER(cuMemHostAlloc, &memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  return own(gpu, memory, DRIVER(cuMemFreeHost));
}

}  // namespace tenspeed::cuda
