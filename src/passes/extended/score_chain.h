#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "passes/builder.h"

namespace tenspeed::passes {

/// Attention as it was exported, for rewrites that split one of its batch axes in two.
struct ScoreChain {
  /// `q @ k`, then each scaling, mask and Reshape, the Softmax, and at last the product with `v`. The rank of all that
  /// they read is known, and nothing else reads what is between them.
  Nodes nodes;

  const Node& scores() const { return *nodes.front(); }
  const Node& result() const { return *nodes.back(); }
  size_t rank() const { return scores().output()->type.dims.value().size(); }
};

/// For the product of probabilities and values.
std::optional<ScoreChain> score_chain_to(const Node& root);

/// Goes back from `edge` through constant factors that only it needs, and puts their nodes at the front of `nodes`.
Edge* before_scalings(Edge* edge, Nodes& nodes);

struct AxisSplit {
  size_t axis;
  int64_t outer;  ///< 0 for as many as fit
  int64_t inner;
};

/// Writes `nodes`, which end with the chain's, again with that axis of the scores split, and returns the result with it
/// merged. Reshapes are left out: they must do that same split, or undo it. `split` has edges that are split already.
Edge* with_split_axis(Builder& builder, const ScoreChain& chain, const Nodes& nodes, const AxisSplit& how,
                      std::unordered_map<const Edge*, Edge*> split = {});

}  // namespace tenspeed::passes
