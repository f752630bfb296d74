#pragma once

#include <cstdint>

#include "quantize/range.h"

namespace tenspeed::quantize {

/// How real numbers become integers.
struct IntegerFormat {
  DType dtype = DType::Int8;
  bool symmetric = false;
  /// One bit fewer, so that the 16-bit sums of other engines' AVX2 kernels cannot saturate.
  bool reduced = false;
  /// A narrower range is stretched upwards to this.
  float least_span = 0;

  int32_t lowest() const;
  int32_t highest() const;
  bool operator==(const IntegerFormat&) const = default;
};

/// The integer q stands for `scale * (q - zero)`.
struct Grid {
  float scale = 1;
  int32_t zero = 0;

  bool operator==(const Grid&) const = default;
};

/// The finest grid that covers the range.
Grid fit_grid(const Range& range, const IntegerFormat& format);

/// To nearest even, for magnitudes below 2^22. Unlike `std::nearbyint`, it is vectorised on any instruction set.
inline float round_small(float value) {
  constexpr float kNoFraction = 0x1.8p23F;
  return value + kNoFraction - kNoFraction;
}

}  // namespace tenspeed::quantize
