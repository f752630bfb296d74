#include "diagnose/tune/duel.h"

#include <cmath>
#include <limits>
#include <vector>

namespace tenspeed::diagnose::tuning {
namespace {

/// The 97.5th percentile of Student's t. It is within 1.5% from 2 degrees of freedom up.
double student_t(double degrees) {
  return 1.96 + 2.4 / degrees + 2.5 / std::pow(degrees, 2) + 4.2 / std::pow(degrees, 3);
}

}  // namespace

Gain gain_from(std::span<const double> ratios) {
  const auto count = static_cast<double>(ratios.size());
  double mean = 0;
  for (const double ratio : ratios) mean += std::log(ratio) / count;
  double squares = 0;
  for (const double ratio : ratios) squares += std::pow(std::log(ratio) - mean, 2);
  const double margin = count < kLeastRounds ? std::numeric_limits<double>::infinity()
                                             : student_t(count - 1) * std::sqrt(squares / (count - 1) / count);
  return {std::exp(mean), std::exp(mean - margin), std::exp(mean + margin), static_cast<int>(ratios.size())};
}

Gain duel(const std::function<double()>& holder, const std::function<double()>& challenger, const DuelRules& rules) {
  constexpr double kHopeless = 0.6;
  for (std::vector<double> ratios;;) {
    const bool holder_starts = ratios.size() % 2 == 0;
    const double first = holder_starts ? holder() : challenger();
    const double second = holder_starts ? challenger() : holder();
    ratios.push_back(holder_starts ? first / second : second / first);

    const Gain gain = gain_from(ratios);
    const bool is_clear =
        gain.is_beyond_noise() || gain.high < Gain::kLeastReal || (gain.rounds > 1 && gain.estimate < kHopeless);
    if (rules.stops_when_clear && is_clear) return gain;
    if (gain.rounds >= rules.most_rounds || !rules.has_time(gain.rounds)) return gain;
  }
}

}  // namespace tenspeed::diagnose::tuning
