#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace tenspeed::cli {

/// Shows on stderr how far long work is: on one line of a terminal, and elsewhere in a line now and then.
class ProgressDisplay {
 public:
  /// From severity 3 on it is silent, and below 2 it leaves out no step.
  explicit ProgressDisplay(int log_severity);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void show(std::string_view task, int64_t done, int64_t total);

 private:
  using Clock = std::chrono::steady_clock;

  int log_severity_;
  bool overwrites_;
  Clock::time_point last_shown_ = Clock::now();
  bool has_shown_ = false;
};

}  // namespace tenspeed::cli
