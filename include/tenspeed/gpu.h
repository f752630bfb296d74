#pragma once

// The little of a GPU that callers need in order to hand tensors over. The handles are CUDA's own, so streams, events
// and memory from any other CUDA library serve as well. Everything throws EPFail where the CUDA provider is missing.

#include <memory>

#include "tenspeed/session.h"

namespace tenspeed::gpu {

/// 0 where the CUDA provider is missing.
int device_count() noexcept;

/// A tensor whose elements lie on that GPU, so the host must not read them.
Tensor allocate(int device, DType dtype, const Shape& shape);

/// Between any two memories. Returns once the bytes have arrived. It waits for the default stream, and for no other.
void copy(void* target, int target_device, const void* source, int source_device, size_t bytes);

/// Waits for all work on that GPU, whoever queued it.
void synchronize(int device);

/// Owns a cudaStream_t that does not wait for the default stream. Copies share it.
class Stream {
 public:
  explicit Stream(int device);

  void* handle() const { return stream_.get(); }
  /// Later work on the stream waits for that cudaEvent_t. The host does not.
  void wait_for(void* event) const;
  void record(void* event) const;
  void synchronize() const;

 private:
  int device_;
  std::shared_ptr<void> stream_;
};

/// Owns a cudaEvent_t that keeps the time. Copies share it.
class Event {
 public:
  explicit Event(int device);

  void* handle() const { return event_.get(); }
  bool is_done() const;
  void synchronize() const;
  /// Both must be done.
  double seconds_since(const Event& start) const;

 private:
  int device_;
  std::shared_ptr<void> event_;
};

}  // namespace tenspeed::gpu
