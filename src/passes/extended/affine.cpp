#include "passes/extended/affine.h"

#include <cmath>

#include "passes/queries.h"

namespace tenspeed::passes {

std::vector<double> per_channel(const Edge* edge, int64_t channels) {
  const std::span<const float> elements = edge->constant()->tensor().span<float>();
  if (elements.size() == 1) return std::vector<double>(channels, elements[0]);
  return {elements.begin(), elements.end()};
}

bool is_vector(const Edge* edge, int64_t channels) {
  return is_float32_constant(edge) && edge->constant()->shape() == Shape{channels};
}

std::optional<Affine> batch_norm_as_affine(const Node& node, int64_t channels) {
  const Operation& op = node.operation;
  const bool trains = op.get_bool("training_mode") || (op.opset < 7 && !op.get_bool("is_test"));
  if (trains || node.outputs().size() != 1 || !op.get_bool("spatial", true)) return std::nullopt;
  for (size_t i = 1; i <= 4; ++i) {
    if (!is_vector(node.input(i), channels)) return std::nullopt;
  }
  Affine affine{per_channel(node.input(1), channels), per_channel(node.input(2), channels)};
  const std::vector<double> mean = per_channel(node.input(3), channels);
  const std::vector<double> variance = per_channel(node.input(4), channels);
  const double epsilon = op.get_float("epsilon", 1e-5F);
  for (int64_t c = 0; c < channels; ++c) {
    affine.scale[c] /= std::sqrt(variance[c] + epsilon);
    affine.shift[c] -= mean[c] * affine.scale[c];
  }
  return affine;
}

bool is_finite(double value) { return std::isfinite(static_cast<float>(value)); }

}  // namespace tenspeed::passes
