#pragma once

#include <unordered_map>
#include <unordered_set>

#include "diagnose/check/trial.h"

namespace tenspeed::diagnose {

using NodeList = std::vector<const Node*>;

/// Every value of an example's main graph in a plain run, so that any piece can be fed its right inputs.
class Record {
 public:
  /// The example must outlive this.
  explicit Record(const Example& example);

  /// The nodes that the outputs need, each near those that feed it. It leaves out those that `with_feeders` adds.
  const NodeList& backbone() const { return backbone_; }
  /// Adds what makes their weights or dequantises their inputs, since passes take those in.
  NodeList with_feeders(std::span<const Node* const> nodes) const;
  /// The outputs are the values that are read outside the piece. What follows from constants and shapes is constant.
  Trial piece(const NodeList& nodes, bool fixes_sizes) const;

  const Value& value_of(const Edge& edge) const { return values_.at(&edge); }
  bool is_weight(const Edge& edge) const { return edge.constant() || weights_.contains(&edge); }

 private:
  void classify(const Node& node);
  bool is_feeder(const Node& node) const;

  const Example& example_;
  std::unordered_map<const Edge*, Value> values_;
  std::unordered_set<const Edge*> weights_;  // computed from constants alone
  std::unordered_set<const Edge*> sizes_;    // from constants and shapes
  std::unordered_set<const Node*> needed_;
  NodeList backbone_;
};

}  // namespace tenspeed::diagnose
