#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/layout.h"
#include "tenspeed/value.h"

namespace tenspeed {

class Stream;

/// Every buffer on a device starts at a multiple of this, the widest load.
constexpr size_t kDeviceAlignment = 16;

/// An input or output of a step, as the planner knows it.
struct Operand {
  DType dtype = DType::Undefined;  ///< Undefined if omitted
  Shape shape;
  Strides strides;                ///< valid in `Kernel::prepare`
  const Tensor* known = nullptr;  ///< its elements, where they are known when planning, as shape inputs always are
  // On a device, and valid in `prepare`.
  bool moves = false;     ///< it lies outside the arena, so its address may differ from run to run
  uint8_t alignment = 1;  ///< of its first element, in bytes; at most kDeviceAlignment

  bool present() const { return dtype != DType::Undefined; }
  size_t rank() const { return shape.size(); }
  int64_t size() const { return product(shape, 0, shape.size()); }
};

/// Where a step's data lie in one run. An omitted or unread input is null.
struct Frame {
  void* const* inputs;
  void* const* outputs;
  void* workspace;
  Stream* stream;  ///< null on the host

  template <class T = float>
  const T* input(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T = float>
  T* output(size_t i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
};

/// A kernel made ready for one set of shapes. One thread uses it at a time, and `run` must not allocate.
struct Launch {
  std::function<void(const Frame&)> run;
  size_t workspace_bytes = 0;
  /// On a device: `run` only queues work there, and the same work each time, so it may be recorded and replayed.
  bool can_be_replayed = false;
};

/// A provider's code for one node, with whatever it made of the node's constants. Immutable, and shared between runs.
class Kernel {
 public:
  using Inputs = std::span<const Operand>;
  using Outputs = std::span<const Operand>;

  virtual ~Kernel() = default;

  virtual std::string_view name() const = 0;

  /// False for a constant input that the kernel has packed or does not need, so that its memory can go.
  virtual bool reads(size_t /*input*/) const { return true; }

  /// Whether `accept` can return false. If so, the step gets a fallback: a fused node's body, or else the plain kernel.
  virtual bool may_decline() const { return false; }
  /// Whether the kernel serves these types and shapes. For a fused node it also sets those of the outputs; for any
  /// other, the operator's rule has checked the inputs and set the outputs already.
  virtual bool accept(Inputs /*inputs*/, std::span<Operand> /*outputs*/) const { return true; }

  /// The planner copies an input that is not laid out like this.
  virtual Layout input_layout(size_t /*input*/, Inputs /*inputs*/) const { return Layout::Dense; }
  virtual Layout output_layout(Inputs /*inputs*/) const { return Layout::Dense; }
  /// Whether the output may take the memory of an input that has the same shape and strides.
  virtual bool works_in_place() const { return false; }
  /// The input that an output is an update of, as a present cache is of the past one. If the session's caller binds
  /// both to one tensor, `run` may get the same pointer for them. The kernel must ask for both to be dense.
  virtual std::optional<size_t> updated_input(size_t /*output*/) const { return std::nullopt; }
  /// For a concatenation that skips the inputs that already lie in their place: the axis.
  virtual std::optional<size_t> concat_axis(Inputs /*inputs*/) const { return std::nullopt; }

  /// Not called when all outputs are empty.
  virtual Launch prepare(Inputs inputs, Outputs outputs, int threads) const = 0;

  /// Runs a step that cannot be planned: the data decide its output shapes, or its values are not numeric tensors.
  virtual void evaluate(std::span<const Value* const> inputs, std::span<Value> outputs, Stream* stream) const;
};

using KernelPtr = std::shared_ptr<const Kernel>;

}  // namespace tenspeed
