#include "passes/extended/fused_activation.h"
#include "passes/near_miss.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

using Kind = Activation::Kind;

struct HardSwishPatterns {
  Pattern x;
  Pattern gate = activation(Kind::HardSigmoid, x);
  Pattern gated = op("Mul", {x, gate});
  Pattern relu6 = activation(Kind::Clip, x + 3);
  Pattern hard_sigmoid = relu6 / 6;
  Pattern written_out = either({hard_sigmoid, x* relu6 / 6});
};

}  // namespace

/// x * hard_sigmoid(x), and both functions as they are written with ReLU6.
std::optional<Patch> fuse_hard_swish(const Node& root) {
  if (!is_one_of(root, {"Mul", "Div"})) return std::nullopt;
  static const HardSwishPatterns p;
  if (const std::optional<Match> found = match(root, p.gated)) {
    const Activation gate = fused::activation_of(found->node(p.gate)).value_or(Activation());
    return fuse_as_activation(root, *found, p.x, {Kind::HardSwish, gate.alpha, gate.beta});
  }
  const std::optional<Match> found = match(root, p.written_out);
  if (!found) return std::nullopt;
  const Activation clip = fused::activation_of(found->node(p.relu6)).value_or(Activation());
  if (clip.alpha != 0 || clip.beta != 6) {
    return near_miss(found->nodes, "{} clips to [{}, {}], not to [0, 6]", found->node(p.relu6), clip.alpha, clip.beta);
  }
  const Kind kind = (*found)[p.hard_sigmoid] != nullptr ? Kind::HardSigmoid : Kind::HardSwish;
  return fuse_as_activation(root, *found, p.x, {kind, 1.0F / 6, 0.5F});
}

}  // namespace tenspeed::passes
