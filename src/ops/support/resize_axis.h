#pragma once

// The geometry of Resize and Upsample, in all their versions.

#include <cstdint>
#include <span>
#include <vector>

#include "ops/inference.h"

namespace tenspeed {

/// How one axis is resampled: output `i` is the sum over `t < width` of
/// `weights[i * width + t] * input[sources[i * width + t]]`.
struct ResizeTaps {
  bool identity = false;         ///< the axis is unchanged; the table is valid all the same
  int64_t width = 1;             ///< 1 only for nearest and identity, whose weights are all 1
  std::vector<int64_t> sources;  ///< always inside the input
  std::vector<double> weights;
  /// In rising order. An element at such a position, on any axis, is "extrapolation_value" instead.
  std::vector<int64_t> extrapolated;
};

/// For a node that passed its shape rule. `inputs` are the node's, by position, with null for an omitted one; input 0
/// is not read, so it may be null too.
ResizeTaps resize_taps(const Operation& operation, const Shape& input, const Shape& output,
                       std::span<const Tensor* const> inputs, size_t axis);

/// Keys's cubic filter with the coefficient `a`, at a distance that is not negative.
double cubic_weight(double distance, double a);

/// The shape rule.
void resize_shapes(Inference& node);

}  // namespace tenspeed
