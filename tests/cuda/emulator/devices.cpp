// Two devices, their contexts, and what the tests may ask of the emulator.

#include <immintrin.h>

#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <vector>

#include "emulator.h"

struct CUctx_st {
  int device;
};

namespace emulator {
namespace {

CUctx_st contexts[] = {{0}, {1}};
thread_local CUctx_st* context_stack[16];
thread_local size_t context_depth = 0;
bool are_broken = false;

std::map<std::string, long>& counts() {
  static auto& all = *new std::map<std::string, long>();
  return all;
}

int setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atoi(text) : fallback;
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static auto& mutex = *new std::recursive_mutex();
  return std::unique_lock(mutex);
}

void expect(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "emulated GPU: %s\n", rule);
  std::abort();
}

void count(const std::string& what) {
  const auto locked = lock();
  ++counts()[what];
}

bool libraries_are_broken() { return are_broken; }

int current_device() {
  expect(context_depth > 0, "a context must be current");
  return context_stack[context_depth - 1]->device;
}

float read_element(const void* elements, cudaDataType type, ptrdiff_t index) {
  if (type == CUDA_R_32F) return static_cast<const float*>(elements)[index];
  const uint16_t bits = static_cast<const uint16_t*>(elements)[index];
  return type == CUDA_R_16F ? _cvtsh_ss(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

void write_element(void* elements, cudaDataType type, ptrdiff_t index, float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (type == CUDA_R_32F) static_cast<float*>(elements)[index] = value;
  if (type == CUDA_R_16F) static_cast<uint16_t*>(elements)[index] = _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT);
  if (type == CUDA_R_16BF) static_cast<uint16_t*>(elements)[index] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

}  // namespace emulator

using namespace emulator;

extern "C" long emulator_count(const char* what) {
  const auto locked = lock();
  return counts()[what];
}

extern "C" void emulator_break_libraries(bool breaks) { are_broken = breaks; }

CUresult cuInit(unsigned /*flags*/) { return setting("EMULATED_DEVICES", 2) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }

CUresult cuDriverGetVersion(int* version) {
  *version = setting("EMULATED_DRIVER", 13000);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_NO_DEVICE ? "no CUDA-capable device is detected" : "an emulated error";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = std::size(contexts);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int number) {
  *device = number;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice /*device*/) {
  std::snprintf(name, size, "Emulated GPU");
  return CUDA_SUCCESS;
}

/// Device 0 is like an H100 with few processors, so that small products get large tiles too. Device 1 is like a T4.
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  const std::map<CUdevice_attribute, std::pair<int, int>> values{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, {9, 7}},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, {0, 5}},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, {4, 4}},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, {227 << 10, 64 << 10}}};
  *value = device == 0 ? values.at(attribute).first : values.at(attribute).second;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &contexts[device];
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  expect(context_depth < std::size(context_stack), "each context that is pushed must be popped");
  context_stack[context_depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = &contexts[current_device()];
  --context_depth;
  return CUDA_SUCCESS;
}
