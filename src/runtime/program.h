#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/operation.h"
#include "ops/schema.h"
#include "runtime/kernel.h"

namespace tenspeed {

class BodyWork;
class ControlFlow;
class Device;
struct Program;

using SlotId = int32_t;
constexpr SlotId kNoSlot = -1;

/// One of the memories that a session works in. Memory 0 is the host's.
struct Memory {
  Device* device = nullptr;
  KernelPtr copy;
  bool dense_only = false;  ///< `copy` cannot follow strides
};

using MemoryId = uint8_t;
constexpr MemoryId kHost = 0;

/// A value of the graph, in one memory.
struct Slot {
  MemoryId memory = kHost;
  bool is_constant = false;
  /// False for a constant that every kernel has packed: `constant` then has its type and shape, but no elements.
  bool has_elements = true;
  /// Computed from shapes and constants alone, so plans may be specialised to its elements.
  bool from_shapes = false;
  bool is_output = false;
  /// Whether anything needs its elements, and not only its shape.
  bool is_read = false;
  /// The last top-level step that needs it.
  size_t last_use = 0;
  std::shared_ptr<const Value> constant;
};

struct Step {
  std::string name;
  Operation operation;
  const Schema* schema = nullptr;  ///< null for fused nodes and transfers
  std::vector<SlotId> inputs;
  std::vector<SlotId> outputs;
  MemoryId memory = kHost;  ///< whose stream and workspace it uses
  KernelPtr kernel;         ///< null for control flow, and for a fused node that is inlined
  /// What runs instead where the kernel declines the shapes. It ends by filling the same outputs.
  std::vector<Step> fallback;
  std::shared_ptr<const ControlFlow> control_flow;
  /// Runs on its own, between plans: its output shapes are known only afterwards, or its values are not numeric
  /// tensors.
  bool unplanned = false;

  // For profiles.
  size_t index = 0;  ///< among the steps of its program or fallback
  std::string_view provider;
  std::shared_ptr<const BodyWork> body_work;
};

/// "node 'conv1' (Conv)", for errors.
std::string to_string(const Step& step);

/// A compiled graph. It needs no input shape, is immutable, and refers to neither the graph nor the model file.
struct Program {
  /// An input that a device reads. The caller puts it there.
  struct DeviceInput {
    size_t input;
    SlotId slot;
  };

  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<SlotId> inputs;  ///< on the host
  std::vector<DeviceInput> device_inputs;
  std::vector<SlotId> outputs;  ///< on the host, unless it was compiled with open borders
};

}  // namespace tenspeed
