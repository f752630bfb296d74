#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <span>

#include "graph/graph.h"
#include "ops/call.h"

namespace tenspeed {

/// An operator that the user supplies. Several of one name may serve different input types.
class CustomOperator {
 public:
  using Compute = std::function<void(Call&)>;

  virtual ~CustomOperator() = default;

  /// Throws if the node does not suit the operator. Any number of threads may call the result at once.
  virtual Compute create_kernel(const Node& node) const = 0;

  std::string domain;
  std::string type;
  int64_t first_opset = 1;
  int64_t last_opset = std::numeric_limits<int64_t>::max();
  /// Undefined stands for any type, as does the end of the list.
  std::vector<DType> input_types;
  std::vector<DType> output_types;
};

/// Gives a kernel to each node of the graph, or of its subgraphs, that has one of these operators.
void attach_custom_operators(Graph& graph, std::span<const std::shared_ptr<const CustomOperator>> operators);

}  // namespace tenspeed
