#pragma once

#include <memory>
#include <vector>

#include "graph/graph.h"

namespace tenspeed {

/// A typed graph that means what a node means: its body if it has one, else the node alone. Unlike in a body, the
/// node's constant inputs are constants here.
struct Definition {
  std::unique_ptr<Graph> graph = std::make_unique<Graph>();
  std::vector<Edge*> inputs;  ///< what stands for each of the node's inputs; null for an omitted one
};

Definition definition_of(const Node& node);

}  // namespace tenspeed
