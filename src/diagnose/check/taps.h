#pragma once

// Plain runs that show or change the values inside a model, in every turn of its subgraphs too. The nodes and edges
// that the callbacks get are the example's own, and the values last only as long as the call.

#include <span>

#include "diagnose/check/example.h"

namespace tenspeed::diagnose {

/// One for each edge; null for an omitted one.
using Seen = std::span<const Value* const>;

/// What a callback throws ends the run, and comes out as it is.
struct Watcher {
  std::function<void(const Graph& graph, Seen inputs)> before_graph = {};
  std::function<void(const Node& node, Seen inputs, Seen outputs)> after_node = {};
};

Values run_watched(const Example& example, const Watcher& watcher);

/// Each input or result that is `chosen` reaches its readers as `alter` returns it.
Values run_altered(const Example& example, const std::function<bool(const Edge&)>& chosen,
                   const std::function<Value(const Edge&, const Value&)>& alter);

}  // namespace tenspeed::diagnose
