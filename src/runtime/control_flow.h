#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/program.h"

namespace tenspeed {

class Executor;

/// A node that runs nested programs: If, Loop, Scan or SequenceMap.
class ControlFlow {
 public:
  virtual ~ControlFlow() = default;

  /// There is an executor for each of `bodies`. The inputs end with the captures.
  virtual void run(std::span<Executor> executors, std::span<const Value* const> inputs,
                   std::span<Value> outputs) const = 0;

  std::vector<Program> bodies;
};

/// Throws if the subgraphs do not fit the node.
std::shared_ptr<const ControlFlow> make_control_flow(const Node& node,
                                                     const std::function<Program(const Graph&)>& compile);

}  // namespace tenspeed
