#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace tenspeed::passes {

/// `scale * y + shift`, with an entry for each channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// The elements of a float32 constant, repeated if there is only one.
std::vector<double> per_channel(const Edge* edge, int64_t channels);

/// Whether it is a float32 constant with one axis of that size.
bool is_vector(const Edge* edge, int64_t channels);

/// Whether the value is finite as a float32.
bool is_finite(double value);

/// For a BatchNormalization that does not train, and whose parameters are constant.
std::optional<Affine> batch_norm_as_affine(const Node& node, int64_t channels);

}  // namespace tenspeed::passes
