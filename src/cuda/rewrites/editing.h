#pragma once

// Edits that keep a graph typed. Nothing here infers types: this library's symbols could clash with the session's.

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace tenspeed::cuda {

/// Calls `edit` on each subgraph, and then on the graph itself. Frees the constants that are unused afterwards.
void edit_all(Graph& graph, const std::function<void(Graph&)>& edit);

Operation cast_operation(DType to);

/// A node with one output, which has the type of `like` but for its elements. It goes before `position`.
Edge* add_before(Graph& graph, Node* position, Operation operation, std::vector<Edge*> inputs, const Edge& like,
                 DType dtype);

inline Edge* add_cast(Graph& graph, Node* position, Edge* edge, DType to) {
  return add_before(graph, position, cast_operation(to), {edge}, *edge, to);
}

/// The node that makes the edge, if that is its only output and has one use.
Node* private_producer(const Edge* edge);

/// A body that means what the nodes do. They are in order, and all that they read is
/// among the inputs, made by them, or a constant.
std::unique_ptr<Graph> body_of(std::span<Node* const> nodes, const std::vector<Edge*>& inputs);

/// Replaces the nodes with one fused node, where the last of them was.
Node* fuse(Graph& graph, std::span<Node* const> nodes, Operation operation, const std::vector<Edge*>& inputs);

/// What the nodes read and do not make, but for constants of one element.
std::vector<Edge*> outer_inputs(std::span<Node* const> nodes);

/// Gives a fused node's body Casts for the inputs and the output whose types have changed.
void adapt_body(Node& node);

}  // namespace tenspeed::cuda
