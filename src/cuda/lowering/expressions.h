#pragma once

// Element-wise operators as lines of a kernel's source.

#include <span>
#include <string>

#include "graph/graph.h"
#include "ops/activation.h"

namespace tenspeed::cuda {

/// Whether it is one of the element-wise operators that have code, for some types.
bool is_mapped(const Node& node);

/// The operator's value before it is rounded to its type, given code for each input. Throws if there is none for the
/// node's types or attributes.
std::string expression_of(const Node& node, std::span<const std::string> inputs);

std::string expression_of(const Activation& activation, const std::string& input);

/// The tensor's first element, exactly.
std::string literal(const Tensor& tensor);

}  // namespace tenspeed::cuda
