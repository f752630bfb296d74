#pragma once

#include <algorithm>
#include <cmath>

#include "ops/quantization.h"

namespace tenspeed::cpu {

/// What DynamicQuantizeLinear spreads its unsigned bytes over. It always holds zero.
struct DynamicRange {
  float lowest = 0;
  float highest = 0;

  Quantization quantization() const {
    const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
    const float zero = std::nearbyint(-lowest / scale);
    return {scale, zero > 0 ? static_cast<int32_t>(std::min(zero, 255.0F)) : 0};
  }
};

}  // namespace tenspeed::cpu
