#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "tenspeed/gpu.h"
#include "tenspeed/stage.h"

namespace tenspeed::stage {

struct FrameEvents {
  explicit FrameEvents(int device) : start(device), done(device) {}

  gpu::Event start;
  gpu::Event done;
};

class SlotPool;

/// What an OutputPacket holds. It serves a later frame once the packet is dropped.
struct Slot {
  /// The memory of one output, which only grows.
  struct Buffers {
    Tensor on_host;
    Tensor on_gpu;
  };

  ~Slot();

  /// Makes the fetch of that output a tensor in this slot's memory, on the fetch's device.
  void bind(size_t output, DType dtype, const Shape& shape);
  void wait() const;
  void* done_event() const { return events ? events->done.handle() : nullptr; }

  FrameMetadata metadata;
  std::vector<Buffers> buffers;
  std::vector<Fetch> fetches;
  std::vector<StageOutput> outputs;
  std::shared_ptr<FrameEvents> events;  ///< null on the CPU
  std::shared_ptr<SlotPool> pool;       ///< null while it lies there
};

using SlotPtr = std::unique_ptr<Slot, Recycle>;

/// Grows to the most packets that were alive at once.
class SlotPool : public std::enable_shared_from_this<SlotPool> {
 public:
  explicit SlotPool(const std::vector<Port>& outputs);

  /// The names in a slot are these, so they end with a null.
  const std::vector<std::string>& output_names() const { return names_; }
  SlotPtr take();
  /// Frees the idle slots, and each other one when it comes back.
  void close();

 private:
  friend Recycle;

  std::vector<std::string> names_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slot>> idle_;  // with room for all, so that giving one back cannot fail
  size_t slot_count_ = 0;
  bool is_closed_ = false;
};

}  // namespace tenspeed::stage
