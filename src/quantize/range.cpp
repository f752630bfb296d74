#include "quantize/range.h"

#include <cmath>
#include <limits>

#include "quantize/weights.h"

namespace tenspeed::quantize {

void Range::add(std::span<const float> values) {
  // Lanes of their own let the compiler use vectors.
  constexpr size_t kLanes = 16;
  size_t done = 0;
  if (values.size() >= 4 * kLanes) {
    float lows[kLanes] = {};
    float highs[kLanes] = {};
    float zeros[kLanes] = {};  // NaN after any value that is not finite
    for (; done + kLanes <= values.size(); done += kLanes) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const float value = values[done + lane];
        lows[lane] = value < lows[lane] ? value : lows[lane];
        highs[lane] = value > highs[lane] ? value : highs[lane];
        zeros[lane] += value * 0;
      }
    }
    if (std::ranges::all_of(zeros, [](float zero) { return zero == 0; })) {
      add(Range{std::ranges::min(lows), std::ranges::max(highs)});
    } else {
      done = 0;
    }
  }
  for (const float value : values.subspan(done)) add(std::isfinite(value) ? Range{value, value} : Range{0, 0, false});
}

void Range::add(const Range& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  all_finite &= other.all_finite;
}

Range range_of(const Constant& floats) {
  Range range;
  for_each_chunk(floats, [&](int64_t /*first*/, std::span<const float> values) { range.add(values); });
  return range;
}

}  // namespace tenspeed::quantize
