#include "passes/rewrites.h"

namespace tenspeed::passes {

std::optional<Patch> remove_dead_node(const Node& root) {
  if (!is_dead(root)) return std::nullopt;
  return Patch::forward({});
}

}  // namespace tenspeed::passes
