#pragma once

#include <algorithm>
#include <span>

#include "graph/constant.h"

namespace tenspeed::quantize {

/// Exporters write minus infinity in a mask as -1e9, or as the lowest float.
constexpr float kLeastStandInForInfinity = 1e9F;

/// The extremes of zero and the finite values of a tensor.
struct Range {
  float low = 0;
  float high = 0;
  bool all_finite = true;

  float magnitude() const { return std::max(-low, high); }
  void add(std::span<const float> values);
  void add(const Range& other);
};

Range range_of(const Constant& floats);

}  // namespace tenspeed::quantize
