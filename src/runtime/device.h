#pragma once

#include <cstddef>
#include <memory>

namespace tenspeed {

/// A queue of work on a device, done in order. Each concurrent run has its own.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Returns once the host memory may be reused.
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  /// Returns once the bytes have arrived, so after all earlier work.
  virtual void download(void* host, const void* device, size_t bytes) = 0;
  /// Within the device.
  virtual void copy(void* target, const void* source, size_t bytes) = 0;
  virtual void synchronize() = 0;
};

/// Memory that the host cannot read. Throughout the runtime, a null Device is the host.
class Device {
 public:
  virtual ~Device() = default;

  /// Aligned to at least kAlignment.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;
};

}  // namespace tenspeed
