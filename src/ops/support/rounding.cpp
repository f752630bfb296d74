#include "ops/support/rounding.h"

#include <algorithm>
#include <cmath>

#include "core/convert.h"

namespace tenspeed {

IntegerRange integer_range(DType dtype) {
  const bool is_signed = dtype == DType::Int2 || dtype == DType::Int4 || dtype == DType::Int8 ||
                         dtype == DType::Int16 || dtype == DType::Int32 || dtype == DType::Int64;
  const double limit = std::ldexp(1.0, bit_width(dtype) - (is_signed ? 1 : 0));
  return {is_signed ? -limit : 0, std::floor(std::nextafter(limit, 0))};
}

void round_into(Tensor& results, Tensor& target) {
  if (is_integer(target.dtype())) {
    const IntegerRange range = integer_range(target.dtype());
    for (double& value : results.span<double>()) {
      value = std::isnan(value) ? 0 : std::clamp(std::nearbyint(value), range.lowest, range.highest);
    }
  }
  convert_into(results, target);
}

}  // namespace tenspeed
