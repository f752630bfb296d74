#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenspeed::quantize {

/// Counts magnitudes, to choose the one at which to clip them.
class Histogram {
 public:
  /// `largest` is finite and positive.
  explicit Histogram(float largest);

  void add(std::span<const float> values);

  /// The least magnitude that so many per cent of the values do not exceed.
  float percentile(double per_cent) const;
  /// The limit at which clipping, and merging the rest into `levels`, changes the distribution least by Kullback and
  /// Leibler's measure. It clips at most one value in 10,000.
  float least_divergent_limit(int64_t levels) const;

 private:
  double divergence(int64_t bins, int64_t levels) const;
  float end_of(int64_t bins) const;

  float largest_;
  std::vector<int64_t> counts_;
  int64_t zeros_ = 0;  // which the first bin counts too
};

}  // namespace tenspeed::quantize
