#include <numbers>

#include "passes/extended/fused_activation.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

struct GeluPatterns {
  static constexpr double kSqrt2 = std::numbers::sqrt2;
  static constexpr double kSlope = kSqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = 0.044715;

  Pattern x;
  Pattern tanh = op("Tanh", {either({kSlope * (x + kCubic * x * x * x), kSlope* x*(1 + kCubic * x * x),
                                     kSlope* x + kSlope* kCubic* x* x* x, x*(kSlope + kSlope * kCubic * x * x)})});
  Pattern s_curve = either({op("Erf", {x / kSqrt2}), tanh});
  Pattern gelu = either({0.5 * x * either({1 + s_curve, 1 - op("Erf", {x / -kSqrt2})}), x*(0.5 + 0.5 * s_curve)});
};

}  // namespace

std::optional<Patch> fuse_gelu(const Node& root) {
  if (!is_one_of(root, {"Mul", "Div"})) return std::nullopt;
  static const GeluPatterns p;
  const std::optional<Match> found = match(root, p.gelu);
  if (!found) return std::nullopt;
  const bool is_exact = (*found)[p.tanh] == nullptr;
  return fuse_as_activation(root, *found, p.x, {is_exact ? Activation::Kind::Gelu : Activation::Kind::GeluTanh});
}

}  // namespace tenspeed::passes
