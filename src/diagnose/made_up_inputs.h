#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "tenspeed/session.h"

namespace tenspeed::diagnose {

using Inputs = std::map<std::string, Value>;
using InputShapes = std::map<std::string, Shape>;

/// Adds a value for each input that has a shape in `shapes`, and for each required one that has none. They are the same
/// on every machine. With the graph, indices range over the tables that they look up; without, they are 0 or 1.
Inputs make_up_inputs(const std::vector<Port>& required, const std::vector<Port>& overridable, Inputs given,
                      const InputShapes& shapes, const Graph* graph = nullptr);

/// The names point into `inputs`.
std::vector<Feed> as_feeds(const Inputs& inputs);

}  // namespace tenspeed::diagnose
