#pragma once

#include "passes/pattern.h"
#include "passes/queries.h"

namespace tenspeed::passes {

/// Replaces a match with `activation(x)`.
inline std::optional<Patch> fuse_as_activation(const Node& root, const Match& found, const Pattern& x,
                                               const Activation& activation) {
  Operation operation = fused_operation(fused::kActivation);
  fused::set_activation(operation, activation);
  return Patch::fuse(root, found.nodes, operation, {found[x]});
}

}  // namespace tenspeed::passes
