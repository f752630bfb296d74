#pragma once

#include <array>
#include <cstdint>

#include "tenspeed/stage.h"

namespace tenspeed::stage {

/// Any number of durations in a fixed amount of memory.
class Histogram {
 public:
  void add(double seconds);
  int64_t count() const { return count_; }
  /// All zero while it is empty.
  Percentiles percentiles() const;

 private:
  // A bucket's middle is within 0.55% of all that it holds. They reach from a nanosecond to over an hour.
  static constexpr int kBucketsPerDoubling = 64;
  static constexpr int kBuckets = 42 * kBucketsPerDoubling;

  /// By the nearest rank.
  double percentile(int64_t percent) const;

  std::array<int64_t, kBuckets> counts_ = {};
  int64_t count_ = 0;
  double sum_ = 0;
  double least_ = 0;
  double most_ = 0;
};

}  // namespace tenspeed::stage
