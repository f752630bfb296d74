#pragma once

// The planner's working form of a plan: tensors with concrete shapes and strides, the buffers they lie in, and the
// tasks that compute them.

#include <vector>

#include "runtime/program.h"

namespace tenspeed {

using TensorId = int32_t;
using BufferId = int32_t;
constexpr int32_t kNone = -1;

struct PlannedTensor {
  Operand operand;
  BufferId buffer = kNone;
  int64_t offset = 0;            ///< in elements
  const Value* known = nullptr;  ///< what holds `operand.known`
  int32_t guard = kNone;         ///< for the value of a slot from before the plan
  /// A bit for each Layout that its producer or a reader relies on.
  uint32_t relied_on = 0;
  /// A copy of it in another layout, which may have its own.
  TensorId converted = kNone;
};

struct Buffer {
  enum class Kind : uint8_t {
    Arena,
    Result,  ///< outlives the plan's run, so it is allocated on its own
    Slot,    ///< the value of a slot that was filled before the plan
    Fixed,   ///< a constant, or a tensor that was computed when planning
  };

  Kind kind = Kind::Arena;
  MemoryId memory = kHost;
  bool has_views = false;
  size_t bytes = 0;
  SlotId slot = kNoSlot;
  const void* address = nullptr;
  /// The buffer that it lies in, or kNone. `offset` is in bytes, from the start of that buffer or of the arena.
  BufferId parent = kNone;
  size_t offset = 0;
};

struct Task {
  const Step* step = nullptr;
  const Kernel* kernel = nullptr;
  MemoryId memory = kHost;
  SmallVector<TensorId, 6> inputs;
  SmallVector<TensorId, 2> outputs;
  std::optional<size_t> concat_axis;
  BufferId workspace = kNone;
};

struct Schedule {
  std::vector<PlannedTensor> tensors;
  std::vector<Buffer> buffers;
  std::vector<Task> tasks;

  /// Whether the tensor's elements, in some order, are all of its buffer.
  bool fills_buffer(TensorId id) const;
};

/// Moves the inputs of concatenations into their outputs, where all who write and read them can do so there.
void place_concat_inputs(Schedule& schedule);

/// Spaces rows and pixels a cache line further apart where their distance is a large power of two.
void pad_pitches(Schedule& schedule);

/// Gives each Arena buffer its offset, reusing memory as lifetimes allow. Returns the bytes needed in each memory.
std::vector<size_t> assign_offsets(Schedule& schedule, size_t memory_count);

}  // namespace tenspeed
