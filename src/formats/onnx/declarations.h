#pragma once

// The types that a written model declares.

#include "graph/graph.h"

namespace tenspeed::onnx {

DeclaredType declare(const TypeInfo& known);

/// The declaration of a model's output or, where that lacks the type or rank that ONNX requires, what is known.
DeclaredType complete(const DeclaredType& declared, const TypeInfo& known);

/// What is known of one of the subgraph's own inputs, or follows from the node's operator.
TypeInfo subgraph_input_type(const Node& node, const Graph& subgraph, size_t index);

}  // namespace tenspeed::onnx
