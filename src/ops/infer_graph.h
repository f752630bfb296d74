#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"

namespace tenspeed {

/// Each operator that the graph or a subgraph uses and the engine lacks, once, as "domain.Name (opset 3)".
std::vector<std::string> unknown_operators(const Graph& graph);

/// Throws if an operator is unknown, listing them all, or if a node does not fit its schema.
void validate(const Graph& graph);

/// Sets the type of every edge, subgraphs included, from the types of the graph's inputs. Their unknown dims become
/// symbols. A node whose rule throws gets outputs of unknown shape: it may never run, and fails by name if it does.
void infer_types(Graph& graph);

/// The same for one node, whose inputs have their types. A fused node's outputs stay as they are.
void infer_types(Node& node);

}  // namespace tenspeed
