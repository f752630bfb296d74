#include "quantize/histogram.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tenspeed::quantize {
namespace {

constexpr int64_t kBins = 2048;

}  // namespace

Histogram::Histogram(float largest) : largest_(largest), counts_(kBins) {}

void Histogram::add(std::span<const float> values) {
  const double bins_per_unit = double{kBins} / largest_;
  int64_t zeros = 0;
  for (const float value : values) {
    const double bin = std::abs(value) * bins_per_unit;
    ++counts_[bin < kBins ? static_cast<int64_t>(bin) : kBins - 1];
    zeros += value == 0 ? 1 : 0;
  }
  zeros_ += zeros;
}

float Histogram::end_of(int64_t bins) const { return largest_ * (static_cast<float>(bins) / kBins); }

float Histogram::percentile(double per_cent) const {
  const double wanted = per_cent / 100 * std::accumulate(counts_.begin(), counts_.end(), 0.0);
  int64_t bins = 1;
  for (int64_t count = counts_[0]; bins < kBins && static_cast<double>(count) < wanted;) count += counts_[bins++];
  return end_of(bins);
}

double Histogram::divergence(int64_t bins, int64_t levels) const {
  // Zero is exact on any grid, and after a Relu it would outweigh all else.
  std::vector<double> kept(counts_.begin(), counts_.begin() + bins);
  kept[0] -= static_cast<double>(zeros_);
  std::vector<double> clipped = kept;
  clipped.back() += std::accumulate(counts_.begin() + bins, counts_.end(), 0.0);
  const double kept_total = std::accumulate(kept.begin(), kept.end(), 0.0);
  const double total = std::accumulate(clipped.begin(), clipped.end(), 0.0);
  double sum = 0;
  for (int64_t level = 0; level < levels; ++level) {
    const int64_t first = level * bins / levels;
    const int64_t end = (level + 1) * bins / levels;
    const auto used = std::count_if(clipped.begin() + first, clipped.begin() + end, [](double n) { return n > 0; });
    const double merged = std::accumulate(kept.begin() + first, kept.begin() + end, 0.0);
    if (used > 0 && merged == 0) return std::numeric_limits<double>::infinity();
    for (int64_t bin = first; bin < end; ++bin) {
      const double share = clipped[bin] / total;
      if (share > 0) sum += share * std::log(share * kept_total * static_cast<double>(used) / merged);
    }
  }
  return sum;
}

float Histogram::least_divergent_limit(int64_t levels) const {
  constexpr int64_t kStep = 8;
  int64_t best = kBins;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t bins = kBins; bins >= levels; bins -= kStep) {
    const double candidate = divergence(bins, levels);
    if (candidate >= least) continue;
    least = candidate;
    best = bins;
  }
  // The measure counts clipped values but not how far they move, and a network's rare large ones carry its features.
  constexpr double kLeastPerCentKept = 99.99;
  return std::max(end_of(best), percentile(kLeastPerCentKept));
}

}  // namespace tenspeed::quantize
