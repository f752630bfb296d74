#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/model.h"
#include "quantize/tensor_store.h"
#include "tenspeed/session.h"

namespace tenspeed::quantize {

/// A value that may have been moved out of memory.
class StoredValue {
 public:
  StoredValue() = default;
  /// Copies the value.
  StoredValue(const Value& value, TensorStore& store);
  explicit StoredValue(ConstantPtr tensor) : tensor_(std::move(tensor)) {}

  /// Call `done_reading` when it is no longer needed.
  Value value() const { return tensor_ ? tensor_->tensor() : other_; }
  void done_reading() const {
    if (tensor_) tensor_->done_reading();
  }

 private:
  ConstantPtr tensor_;
  Value other_;
};

/// The feeds of one run.
struct Sample {
  std::string name;                 ///< for errors, such as "sample 3"
  std::vector<StoredValue> inputs;  ///< one for each of the model's
};

/// Copies the feeds. Throws, naming the sample, unless they fit the model, are finite and hold something.
Sample make_sample(const Model& model, std::string name, std::span<const Feed> feeds, TensorStore& store);

/// Throws if the model has no input of that name.
const Port& find_input(const Model& model, std::string_view name);

}  // namespace tenspeed::quantize
