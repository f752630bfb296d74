#include "stage/histogram.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"

namespace tenspeed::stage {

void Histogram::add(double seconds) {
  const double position = kBucketsPerDoubling * std::log2(std::max(1.0, seconds * 1e9));
  ++counts_[static_cast<size_t>(std::min<double>(position, kBuckets - 1))];
  least_ = count_ == 0 ? seconds : std::min(least_, seconds);
  most_ = std::max(most_, seconds);
  sum_ += seconds;
  ++count_;
}

double Histogram::percentile(int64_t percent) const {
  int bucket = 0;
  for (int64_t left = ceil_div(count_ * percent, 100); (left -= counts_[bucket]) > 0;) ++bucket;
  return std::clamp(std::exp2((bucket + 0.5) / kBucketsPerDoubling) / 1e9, least_, most_);
}

Percentiles Histogram::percentiles() const {
  if (count_ == 0) return {};
  return {least_, percentile(50), percentile(90), percentile(99), most_, sum_ / static_cast<double>(count_)};
}

}  // namespace tenspeed::stage
