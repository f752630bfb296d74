#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "tenspeed/model_info.h"

namespace tenspeed {

/// A graph with what its file says about it. Local functions are already inlined, and Constant nodes are constants.
struct Model {
  std::string origin;  ///< the path, or "model bytes"; errors start with it
  ModelMetadata metadata;
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<Port> inputs;           ///< one for each graph input
  std::vector<ConstantPtr> defaults;  ///< for each graph input, its initializer or null
  std::vector<Port> outputs;          ///< one for each graph output, whatever its edge is called by now
};

}  // namespace tenspeed
