#pragma once

#include "tenspeed/value.h"

namespace tenspeed::diagnose {

/// The length of the difference over the length of `expected`, or over 1 if that is all zeros. Strings that differ
/// count as 1 each. It is infinite if types or shapes differ, or if a number has become or has stopped being finite.
/// Where a NaN is expected, anything will do.
double distance(const Value& actual, const Value& expected);

/// What a value holds besides ordinary numbers.
struct Extremes {
  bool has_nan = false;
  bool has_infinity = false;
  double largest = 0;  ///< the magnitude, of the finite numbers that are no mask's stand-in for infinity
};

Extremes extremes_of(const Value& value);

}  // namespace tenspeed::diagnose
