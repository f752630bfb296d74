#pragma once

#include <optional>
#include <span>

#include "graph/constant.h"
#include "graph/operation.h"
#include "graph/type_info.h"
#include "ops/schema.h"

namespace tenspeed {

/// What a shape rule sees and writes. Asking about an input that is omitted throws.
class Inference {
 public:
  struct Input {
    const TypeInfo* type = nullptr;  ///< null if omitted
    const Tensor* tensor = nullptr;
    const Constant* constant = nullptr;  ///< instead of `tensor`, while loading
  };

  Inference(const Operation& operation, std::span<const Input> inputs, std::span<TypeInfo> outputs)
      : op(operation), inputs_(inputs), outputs_(outputs) {}

  /// Runs the schema's rules, as far as what is known about the inputs allows.
  void apply(const Schema& schema);

  const Operation& op;

  size_t input_count() const { return inputs_.size(); }
  bool has_input(size_t i) const { return i < inputs_.size() && inputs_[i].type != nullptr; }
  const TypeInfo& type(size_t i) const;
  DType dtype(size_t i) const { return type(i).dtype; }
  const Dims& dims(size_t i) const;
  int64_t rank(size_t i) const { return static_cast<int64_t>(dims(i).size()); }
  /// The input's elements, or null if they are not known or it is omitted. Do not ask for a weight: that copies it.
  const Tensor* constant(size_t i) const;
  /// The elements of a short integer or bool input, some perhaps symbolic or unknown; nothing if their number is not
  /// known. An input among the schema's `shape_inputs` may be of any length once it is constant.
  std::optional<Dims> contents(size_t i) const;
  /// The same, if all are constant.
  std::optional<Shape> ints(size_t i) const;

  /// Setting an output that the node does not have does nothing.
  size_t output_count() const { return outputs_.size(); }
  const TypeInfo& output(size_t i) const { return outputs_[i]; }
  void set_dtype(size_t i, DType dtype);
  void set_dims(size_t i, Dims dims);
  /// Ignored unless the output, whose dims must be set, is an integer or bool tensor whose contents can be tracked.
  void set_contents(size_t i, Dims contents);

 private:
  std::span<const Input> inputs_;
  std::span<TypeInfo> outputs_;
};

/// The shape rule of an operator whose outputs all have the dims of input 0.
void same_dims_as_input(Inference& node);

/// The type rule of an operator whose outputs all have one fixed type.
template <DType kDType>
void outputs_are(Inference& node) {
  for (size_t i = 0; i < node.output_count(); ++i) node.set_dtype(i, kDType);
}

/// Counts a negative axis from the end. Throws unless it is in [-rank, rank).
size_t resolve_axis(int64_t axis, int64_t rank);

/// Throws unless those of the inputs `first` to `last` that are present all have one element type.
void require_same_dtype(const Inference& node, size_t first = 0, size_t last = Arity::kAny);

}  // namespace tenspeed
