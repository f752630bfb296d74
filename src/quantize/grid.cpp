#include "quantize/grid.h"

#include <cmath>
#include <limits>

namespace tenspeed::quantize {
namespace {

bool is_signed(DType dtype) { return dtype == DType::Int4 || dtype == DType::Int8 || dtype == DType::Int16; }

}  // namespace

// The ends are those of ONNX Runtime's quantiser, in whose signed ranges of 8 bits or more a sign flip is exact.
int32_t IntegerFormat::lowest() const {
  if (!is_signed(dtype)) return 0;
  return (symmetric || reduced) && dtype != DType::Int4 ? -highest() : -highest() - 1;
}

int32_t IntegerFormat::highest() const {
  const int32_t end = 1 << (bit_width(dtype) - (is_signed(dtype) ? 1 : 0) - (reduced ? 1 : 0));
  return reduced && is_signed(dtype) && dtype != DType::Int4 ? end : end - 1;
}

Grid fit_grid(const Range& range, const IntegerFormat& format) {
  double low = range.low;
  double high = std::max(range.high, range.low + format.least_span);
  if (format.symmetric) low = -(high = std::max(high, -low));
  const double lowest = format.lowest();
  const double highest = format.highest();
  double scale = (high - low) / (highest - lowest);
  if (scale < std::numeric_limits<float>::min()) scale = 1;
  const double zero = format.symmetric ? (lowest + highest) / 2 : lowest - low / scale;
  return {static_cast<float>(scale), static_cast<int32_t>(std::nearbyint(zero))};
}

}  // namespace tenspeed::quantize
