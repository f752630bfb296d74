#pragma once

// What the session layer knows of libtenspeed_cuda, which it opens at run time.

#include <map>
#include <memory>
#include <string>

#include "runtime/provider.h"

namespace tenspeed {

constexpr std::string_view kCudaProviderName = "CUDAExecutionProvider";
constexpr std::string_view kEngineProviderName = "TensorrtExecutionProvider";

/// Streams and events are CUDA's handles. A device is given by its number, and a bad one is an error.
class GpuLibrary {
 public:
  virtual ~GpuLibrary() = default;

  virtual int device_count() const = 0;
  /// For a provider of either name. Throws InvalidArgument on a bad option.
  virtual std::unique_ptr<Provider> create_provider(const ProviderChoice& choice, const SessionOptions& session) = 0;

  /// For tensors that belong to no session.
  virtual Device& device(int device) = 0;
  virtual void copy(int device, void* target, const void* source, size_t bytes) = 0;
  virtual void synchronize_device(int device) = 0;

  virtual std::shared_ptr<void> create_stream(int device) = 0;
  virtual void wait_for(int device, void* stream, void* event) = 0;
  virtual void record(int device, void* stream, void* event) = 0;
  virtual void synchronize_stream(int device, void* stream) = 0;

  virtual std::shared_ptr<void> create_event(int device) = 0;
  virtual bool is_done(int device, void* event) = 0;
  virtual void synchronize_event(int device, void* event) = 0;
  virtual double seconds_between(int device, void* start, void* end) = 0;
};

/// The library's one exported function. It throws EPFail, saying what is missing, where no GPU can be used.
using OpenGpuLibrary = GpuLibrary*(const char* version);
constexpr const char* kOpenGpuLibrary = "tenspeed_open_gpu_library";

}  // namespace tenspeed
