#pragma once

// What `widen` and `narrow` share.

#include "graph/graph.h"

namespace tenspeed::cuda {

/// An attribute of the Casts that `widen` adds. It holds the 16-bit type.
constexpr std::string_view kWidenedFrom = "widened_from";

/// Whether its floats may be of any one type, which its floating outputs then have too.
bool is_generic(const Node& node);

/// Whether the input is one of those floats, and not a size or a scale.
bool carries_data(const Node& node, size_t input);

}  // namespace tenspeed::cuda
