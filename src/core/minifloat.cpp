#include "core/minifloat.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace tenspeed {
namespace {

using Specials = Minifloat::Specials;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr int kE8M0Bias = 127;
constexpr uint8_t kE8M0Nan = 0xff;

constexpr std::pair<DType, Minifloat> kFormats[] = {
    {DType::Float16, {5, 10, 15, Specials::Ieee}},
    {DType::BFloat16, {8, 7, 127, Specials::Ieee}},
    {DType::Float8E4M3FN, {4, 3, 7, Specials::NanIsAllOnes}},
    {DType::Float8E4M3FNUZ, {4, 3, 8, Specials::NanIsNegativeZero}},
    {DType::Float8E5M2, {5, 2, 15, Specials::Ieee}},
    {DType::Float8E5M2FNUZ, {5, 2, 16, Specials::NanIsNegativeZero}},
    {DType::Float6E2M3, {2, 3, 1, Specials::None}},
    {DType::Float6E3M2, {3, 2, 3, Specials::None}},
    {DType::Float4E2M1, {2, 1, 1, Specials::None}},
};

uint32_t sign_bit(const Minifloat& format) { return 1U << (format.exponent_bits + format.mantissa_bits); }

uint32_t largest_finite(const Minifloat& format) {
  const uint32_t all_ones = sign_bit(format) - 1;
  if (format.specials == Specials::Ieee) return all_ones - (1U << format.mantissa_bits);
  return format.specials == Specials::NanIsAllOnes ? all_ones - 1 : all_ones;
}

uint32_t nan_bits(const Minifloat& format, uint32_t sign) {
  switch (format.specials) {
    case Specials::Ieee:
      return sign | (largest_finite(format) + 1) | 1U << (format.mantissa_bits - 1);
    case Specials::NanIsAllOnes:
      return sign | (sign_bit(format) - 1);
    case Specials::NanIsNegativeZero:
      return sign_bit(format);
    case Specials::None:
      break;
  }
  return 0;
}

}  // namespace

const Minifloat* Minifloat::of(DType dtype) {
  for (const auto& [key, format] : kFormats) {
    if (key == dtype) return &format;
  }
  return nullptr;
}

double Minifloat::decode(uint32_t bits) const {
  const double sign = (bits & sign_bit(*this)) != 0 ? -1 : 1;
  const uint32_t magnitude = bits & (sign_bit(*this) - 1);
  const uint32_t mantissa = magnitude & ((1U << mantissa_bits) - 1);
  if (specials == Specials::NanIsNegativeZero && sign < 0 && magnitude == 0) return kNan;
  if (magnitude > largest_finite(*this)) {
    return std::copysign(mantissa == 0 ? std::numeric_limits<double>::infinity() : kNan, sign);
  }
  const auto exponent = static_cast<int>(magnitude >> mantissa_bits);
  const uint32_t significand = exponent == 0 ? mantissa : mantissa | 1U << mantissa_bits;
  return sign * std::ldexp(significand, std::max(exponent, 1) - bias - mantissa_bits);
}

uint32_t Minifloat::encode(double value, bool saturate) const {
  const uint32_t sign = std::signbit(value) ? sign_bit(*this) : 0;
  if (std::isnan(value)) return nan_bits(*this, sign);
  const double magnitude = std::min(std::abs(value), 0x1p200);  // beyond every format, and finite
  const int exponent = magnitude == 0 ? 1 - bias : std::max(std::ilogb(magnitude), 1 - bias);
  const auto significand = static_cast<uint32_t>(std::nearbyint(std::ldexp(magnitude, mantissa_bits - exponent)));
  // The significand's leading one, and any carry of the rounding, add to the exponent field.
  const uint32_t bits = (static_cast<uint32_t>(exponent + bias - 1) << mantissa_bits) + significand;
  if (bits == 0 && specials == Specials::NanIsNegativeZero) return 0;
  const uint32_t largest = largest_finite(*this);
  if (bits <= largest) return sign | bits;
  if (saturate || specials == Specials::None) return sign | largest;
  return specials == Specials::Ieee ? sign | (largest + 1) : nan_bits(*this, sign);
}

double decode_e8m0(uint8_t bits) { return bits == kE8M0Nan ? kNan : std::ldexp(1.0, bits - kE8M0Bias); }

uint8_t encode_e8m0(double value, ExponentRounding rounding, bool saturate) {
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return kE8M0Nan;
  if (magnitude < 0x1p-127) return saturate ? 0 : kE8M0Nan;
  if (magnitude > 0x1p127) return saturate ? kE8M0Nan - 1 : kE8M0Nan;
  const int exponent = std::ilogb(magnitude);
  const double significand = std::ldexp(magnitude, -exponent);
  const bool up = (rounding == ExponentRounding::Up && significand > 1) ||
                  (rounding == ExponentRounding::Nearest && significand >= 1.5);
  return static_cast<uint8_t>(exponent + kE8M0Bias + (up ? 1 : 0));
}

}  // namespace tenspeed
