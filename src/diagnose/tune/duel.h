#pragma once

#include <algorithm>
#include <functional>
#include <span>

namespace tenspeed::diagnose::tuning {

/// How many times lower one cost is than another, with its 95% interval.
struct Gain {
  /// Two loads of one model differ by a few percent for as long as they last, which no number of turns averages out.
  static constexpr double kLeastReal = 1.03;

  double estimate = 1;
  double low = 0;
  double high = 0;
  int rounds = 0;

  bool is_beyond_noise() const { return low > kLeastReal; }
  /// What another load can expect. A few stalls sway the mean of the turns, so the ratio of their medians takes its
  /// place.
  Gain as_promise(double of_medians) const {
    return {of_medians, std::min(low, of_medians) / kLeastReal, std::max(high, of_medians) * kLeastReal, rounds};
  }
};

/// By Student's t on the logarithms. With fewer than three ratios, the interval is open.
Gain gain_from(std::span<const double> ratios);

/// Of a duel that has an interval.
constexpr int kLeastRounds = 3;

struct DuelRules {
  int most_rounds = 12;
  /// Stopping at a clear result saves time, and flatters the winner.
  bool stops_when_clear = true;
  /// Asked after each round.
  std::function<bool(int rounds)> has_time = [](int /*rounds*/) { return true; };
};

/// Each function takes a turn and returns its cost. They alternate, and so does who starts, so drift meets both alike.
Gain duel(const std::function<double()>& holder, const std::function<double()>& challenger, const DuelRules& rules);

}  // namespace tenspeed::diagnose::tuning
