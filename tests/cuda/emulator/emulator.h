#pragma once

// NVIDIA's driver, NVRTC, cuBLASLt and cuDNN, as far as the provider uses them, on the CPU. It is made to bring faults
// out: work waits until somebody waits for it, a graph's nodes run in the most awkward order that its edges allow, the
// host cannot touch device memory, and fresh memory is NaN. A breach of CUDA's rules ends the process.

#include <cuda.h>
#include <library_types.h>

#include <cstddef>
#include <functional>
#include <mutex>
#include <string>

#include "machine_state.h"

namespace emulator {

/// All of the emulator is behind it.
std::unique_lock<std::recursive_mutex> lock();

void expect(bool condition, const char* rule);

/// For the tests to read.
void count(const std::string& what);
/// Whether the libraries are to leave their results unwritten.
bool libraries_are_broken();

/// The device whose context is current.
int current_device();

/// Queues the work, or adds it to the stream's capture.
void enqueue(CUstream stream, std::function<void()> work);
/// Runs all queued work.
void finish_all();

/// While one exists, device memory can be read and written.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

/// Whether all those bytes are in one allocation on a device.
bool is_on_device(const void* pointer, size_t bytes);
bool is_pinned(const void* pointer);

Machine& machine();
void run_grid(void (*kernel)(const void*), const void* arguments, unsigned blocks, int threads, size_t shared_bytes);

float read_element(const void* elements, cudaDataType type, ptrdiff_t index);
void write_element(void* elements, cudaDataType type, ptrdiff_t index, float value);

}  // namespace emulator
