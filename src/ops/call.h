#pragma once

#include <span>

#include "core/check.h"
#include "graph/operation.h"
#include "tenspeed/value.h"

namespace tenspeed {

/// What a plain kernel sees and writes. Tensors are dense and aligned, and no output overlaps an input.
///
/// With a shape rule, inputs and outputs are valid only during the call, and the kernel should not allocate.
/// Without one, an output may share an input's memory.
class Call {
 public:
  /// An omitted input is null. There is an output for each of the node's, even an omitted one.
  Call(const Operation& operation, std::span<const Value* const> inputs, std::span<Value> outputs)
      : op(operation), inputs_(inputs), outputs_(outputs) {}

  const Operation& op;

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i] != nullptr; }
  const Value& value(size_t i) const {
    require(has_input(i), "input {} is missing", i);
    return *inputs_[i];
  }
  const Tensor& input(size_t i) const { return value(i).tensor(); }
  const Tensor* optional_input(size_t i) const { return has_input(i) ? &input(i) : nullptr; }

  size_t output_count() const { return outputs_.size(); }
  /// An output that came allocated. Its elements are not initialised.
  Tensor& output(size_t i = 0) {
    require(i < outputs_.size(), "output {} is missing", i);
    return outputs_[i].tensor();
  }
  Tensor* optional_output(size_t i) { return i < outputs_.size() ? &output(i) : nullptr; }
  /// For kernels that make their outputs. Does nothing if the node has no such output.
  void set_output(size_t i, Value value) {
    if (i < outputs_.size()) outputs_[i] = std::move(value);
  }

 private:
  std::span<const Value* const> inputs_;
  std::span<Value> outputs_;
};

}  // namespace tenspeed
