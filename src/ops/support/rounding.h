#pragma once

#include "tenspeed/tensor.h"

namespace tenspeed {

struct IntegerRange {
  double lowest;
  double highest;  ///< for 64 bits, the highest that a double holds
};

IntegerRange integer_range(DType dtype);

/// Converts float64 results to the target's type. For an integer type, they are first rounded half to even and clamped
/// to its range, in place, and NaN becomes zero.
void round_into(Tensor& results, Tensor& target);

}  // namespace tenspeed
