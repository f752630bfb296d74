#pragma once

#include <functional>

#include "quantize/graph_editing.h"
#include "quantize/job.h"
#include "quantize/node_filter.h"

namespace tenspeed::quantize {

/// Offers each node to `rewrite`, which returns whether it changed the node at the inserter's position. Shows progress
/// by the size of the weights, names the node in errors, and returns the names of those that changed.
Names rewrite_nodes(Model& model, const std::function<bool(const Inserter&)>& rewrite, const Job& job);

/// For the end of a method, since a model that is handed back unchanged would pass for quantised.
void require_changes(const Model& model, const Names& changed);

}  // namespace tenspeed::quantize
