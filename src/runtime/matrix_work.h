#pragma once

// Counts the multiplications and additions in an operator's matrix products, as its definition has them. Kernels may
// get by with fewer.

#include <memory>
#include <vector>

#include "graph/graph.h"
#include "runtime/step_facts.h"

namespace tenspeed {

/// Zero for an operator that has no matrix product.
double matrix_flops(const Operation& operation, const StepFacts& facts);

/// Enough of a fused node's body to count its work for any shapes. It holds no weight.
class BodyWork {
 public:
  /// Null unless the node has a body with a matrix product.
  static std::shared_ptr<const BodyWork> of(const Node& node);

  double flops(const StepFacts& facts) const;

 private:
  /// Values are numbered: first the node's inputs, then the others. Number 0 stands for an omitted one.
  struct Member {
    Operation operation;
    std::vector<size_t> inputs;
    std::vector<size_t> outputs;
  };

  std::vector<Member> members_;
  std::vector<TypeInfo> types_;  // as far as they are known at load
  std::vector<Tensor> small_constants_;
};

}  // namespace tenspeed
