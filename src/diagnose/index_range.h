#pragma once

#include <optional>

#include "graph/graph.h"

namespace tenspeed::diagnose {

/// The rows of the smallest table that these integers look up, in subgraphs too. Nothing if they look up none, or if
/// something else depends on how large they are.
std::optional<int64_t> rows_indexed_by(const Edge& indices);

}  // namespace tenspeed::diagnose
