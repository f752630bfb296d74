#include <cmath>

#include "passes/extended/fused_activation.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {

/// SiLU, and with a factor of 1.702 QuickGELU.
std::optional<Patch> fuse_silu(const Node& root) {
  if (!root.operation.is("Mul")) return std::nullopt;
  static const Pattern x;
  static const Pattern argument = scaled(x);
  static const Pattern silu = op("Mul", {x, op("Sigmoid", {argument})});
  const std::optional<Match> found = match(root, silu);
  if (!found) return std::nullopt;
  const auto alpha = static_cast<float>(found->factor(argument));
  if (!std::isnormal(alpha)) return std::nullopt;
  return fuse_as_activation(root, *found, x, {Activation::Kind::Silu, alpha});
}

}  // namespace tenspeed::passes
