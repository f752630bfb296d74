#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/kernel.h"
#include "tenspeed/options.h"

namespace tenspeed {

/// A call of a plan, for a device to record.
struct DeviceCall {
  const std::function<void(const Frame&)>* run;
  Frame frame;
  /// Its inputs, outputs and workspace. They hold the current run's addresses.
  std::span<void* const> pointers;
  /// The earlier calls that it must wait for. It may run beside any that these do not lead back to.
  std::vector<size_t> after;
};

/// Calls that a stream has recorded, and can queue all at once.
class Replay {
 public:
  virtual ~Replay() = default;

  /// Returns false, with nothing queued, if it cannot follow the pointers that have changed.
  virtual bool run(std::span<const DeviceCall> calls) = 0;
};

/// A queue of work on a device, done in order. Each concurrent run has its own. What is queued must not refer to the
/// Launch that queued it, which may be gone before the work is done.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Memory that may be released while work on this stream still uses it.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;

  /// Returns once the host memory may be reused.
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  /// The same for at most kMostWrittenBytes, in a call that can be replayed.
  virtual void write(void* device, const void* host, size_t bytes) { upload(device, host, bytes); }
  /// Returns once the bytes have arrived, so after all earlier work.
  virtual void download(void* host, const void* device, size_t bytes) = 0;
  /// Within the device.
  virtual void copy(void* target, const void* source, size_t bytes) = 0;
  /// Throws if the work found a fault in its data, such as an index that is out of range.
  virtual void synchronize() = 0;

  /// These two put a run in order with the caller's own work.
  virtual void begin_run(const RunOptions& /*options*/) {}
  virtual void end_run(const RunOptions& /*options*/) {}

  /// Null if it does not replay. Nothing is run.
  virtual std::unique_ptr<Replay> record(std::span<const DeviceCall> /*calls*/) { return nullptr; }

  static constexpr size_t kMostWrittenBytes = 128;
};

/// Memory that the host cannot read. Throughout the runtime, a null Device is the host.
class Device {
 public:
  virtual ~Device() = default;

  /// Aligned to at least kAlignment. It must last until all work that uses it is done.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;

  /// The number by which callers say that a tensor lies here, if they can.
  virtual std::optional<int> number() const { return std::nullopt; }
  /// Throws unless the caller's tensor lies here, all of it.
  virtual void check_holds(const Tensor& /*tensor*/) const {}
};

}  // namespace tenspeed
