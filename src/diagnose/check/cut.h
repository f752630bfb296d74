#pragma once

#include <span>

#include "diagnose/check/example.h"

namespace tenspeed::diagnose {

/// What a piece of a graph gets for an edge that comes from outside it.
struct Supply {
  Value value;
  bool is_constant = false;
};

struct Cut {
  std::vector<const Node*> nodes;  ///< of one graph, in an order that they can run in
  std::vector<const Edge*> outputs;
  std::function<Supply(const Edge&)> supply;
  /// Whether the inputs declare the sizes that they have, or leave open those that the whole graph does.
  bool fixes_sizes = true;
};

/// Those nodes of the model, or of one of its subgraphs, as a model of their own.
Example cut_out(const Model& model, const Cut& cut);

/// The same for one node, with a value or null for each of its inputs.
Example cut_out(const Model& model, const Node& node, std::span<const Value* const> inputs);

/// The type of this value, with all of a tensor's sizes.
DeclaredType declaration_of(const Value& value);

}  // namespace tenspeed::diagnose
