#pragma once

#include <unordered_map>
#include <vector>

#include "cache/archive.h"
#include "graph/model.h"

namespace tenspeed::cache {

/// Gives each constant its position in a list.
class ConstantNumbers {
 public:
  uint64_t number_of(const ConstantPtr& constant);
  const std::vector<ConstantPtr>& constants() const { return constants_; }

 private:
  std::vector<ConstantPtr> constants_;
  std::unordered_map<const Constant*, uint64_t> numbers_;
};

/// All of the model but its origin, with the types of its edges and the bodies of its fused nodes. Of a constant, only
/// the number is written.
void write_model(Archive& archive, const Model& model, ConstantNumbers& numbers);
Model read_model(Archive& archive, const std::vector<ConstantPtr>& constants);

void transfer(Archive& archive, Tensor& tensor);

}  // namespace tenspeed::cache
