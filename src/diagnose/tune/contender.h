#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "diagnose/tune/tune.h"

namespace tenspeed::diagnose::tuning {

/// Less is better.
double cost_in(Goal goal, const Figures& figures);

/// A loaded session, which takes turns at being measured.
class Contender {
 public:
  /// `inputs` hold `items` items. It loads, and warms up.
  Contender(std::function<Session()> load, Inputs inputs, int64_t items, int callers);

  const Session& session() const { return *session_; }
  double load_seconds() const { return load_seconds_; }

  /// Runs for about that long, and at least once. Returns the cost in the goal.
  double take_turn(Goal goal, double seconds);
  /// The medians of its turns since `forget_turns`; before any, the figures of the warm-up.
  Figures figures() const;
  void forget_turns() { turns_.clear(); }

 private:
  void reload();
  void run_first() const;
  Figures time_runs(double seconds) const;

  std::function<Session()> load_;
  Inputs inputs_;
  int64_t items_;
  int callers_;
  std::optional<Session> session_;
  double load_seconds_ = 0;
  Figures at_load_;
  std::vector<Figures> turns_;
};

}  // namespace tenspeed::diagnose::tuning
