#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

namespace tenspeed {

/// `static_cast`, but defined for every float. To a signed integer of 32 or 64 bits, a float out of range saturates and
/// NaN gives zero. Other integers are then cut from those, so that -1.0 becomes all ones as it does in other engines.
template <class To, class From>
To numeric_cast(From value) {
  if constexpr (!std::is_floating_point_v<From> || !std::is_integral_v<To> || std::is_same_v<To, bool>) {
    return static_cast<To>(value);
  } else if constexpr (std::is_same_v<To, int32_t> || std::is_same_v<To, int64_t>) {
    constexpr auto kLowest = static_cast<From>(std::numeric_limits<To>::min());
    if (value >= kLowest && value < -kLowest) return static_cast<To>(value);
    if (value > 0) return std::numeric_limits<To>::max();
    return value < 0 ? std::numeric_limits<To>::min() : 0;
  } else {
    if (std::is_same_v<To, uint64_t> && value >= 0x1p63) {
      return value < 0x1p64 ? static_cast<To>(value) : std::numeric_limits<To>::max();
    }
    return static_cast<To>(numeric_cast<int64_t>(value));
  }
}

}  // namespace tenspeed
