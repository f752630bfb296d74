#pragma once

#include <bit>
#include <cstdint>

#include "tenspeed/dtype.h"

namespace tenspeed {

/// The layout of a signed float of at most 16 bits.
struct Minifloat {
  enum class Specials : uint8_t {
    Ieee,               ///< the largest exponent holds the infinities and NaNs
    NanIsAllOnes,       ///< no infinity
    NanIsNegativeZero,  ///< no infinity, and one zero
    None,
  };

  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  /// Null for other types, Float8E8M0 among them.
  static const Minifloat* of(DType dtype);

  double decode(uint32_t bits) const;
  /// Rounds to nearest even. What is out of range becomes the largest finite value with `saturate`, and otherwise
  /// infinity, or NaN, or that value: the first that the format has. A format without NaN turns it into zero.
  uint32_t encode(double value, bool saturate) const;
};

/// Float8E8M0 is a bare exponent: it has no sign and no zero.
enum class ExponentRounding : uint8_t { Up, Down, Nearest };
double decode_e8m0(uint8_t bits);
uint8_t encode_e8m0(double value, ExponentRounding rounding, bool saturate);

// The 16-bit formats again, in a form that compilers vectorise.

inline float bfloat16_to_float(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t float_to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  const uint32_t quiet_nan = bits | 0x400000;
  return static_cast<uint16_t>(((bits & 0x7fffffff) > 0x7f800000 ? quiet_nan : rounded) >> 16);
}

inline float float16_to_float(uint16_t bits) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const int32_t magnitude = bits & 0x7fff;
  const uint32_t normal = (static_cast<uint32_t>(magnitude) << 13) + (magnitude >= 0x7c00 ? 2 * kRebias : kRebias);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t is_subnormal = magnitude < 0x400 ? ~0U : 0;
  return std::bit_cast<float>((bits & 0x8000U) << 16 | (subnormal & is_subnormal) | (normal & ~is_subnormal));
}

inline uint16_t float_to_float16(float value) {
  constexpr uint32_t kRebias = (127 - 15) << 23;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffff;
  const uint32_t normal = (magnitude - kRebias + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // The last place of 0.5 is the subnormals' spacing, so the addition does the rounding.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7ff;
  const uint32_t not_finite = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  const uint32_t large = magnitude >= std::bit_cast<uint32_t>(0x1p16F) ? not_finite : normal;
  const uint32_t is_subnormal = magnitude < std::bit_cast<uint32_t>(0x1p-14F) ? ~0U : 0;
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | (subnormal & is_subnormal) | (large & ~is_subnormal));
}

}  // namespace tenspeed
