#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "quantize/static.h"

namespace tenspeed::quantize {

/// Which nodes work on integers, and the grid of each value between them.
struct StaticPlan {
  struct Value {
    const Grid* grid;  ///< the same object where a node only moves the integers
    /// Its producer works on integers, so that no reader can have it unrounded.
    bool is_made_rounded = false;
  };

  std::deque<Grid> grids;
  std::unordered_map<const Edge*, Value> values;
  std::unordered_set<const Node*> nodes;
  /// Of the nodes, those that do not just follow their input.
  Names leaders;
};

/// Also removes each Relu and Clip whose work the rounding does.
StaticPlan plan_static(Graph& graph, const Ranges& ranges, const StaticOptions& options);

/// Whether input 1 is a weight and input 2 a bias, if they are constant.
bool takes_weights(const Node& node);
/// Whether each result of the node is among the values of input 0, or a mean of them.
bool only_moves_values(const Node& node);

}  // namespace tenspeed::quantize
