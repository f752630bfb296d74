#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/step_facts.h"

namespace tenspeed {

/// A session's events, which it writes as a Chrome trace with ONNX Runtime's names. Threads may use it at once.
class Trace {
 public:
  using Clock = StepEvent::Clock;

  /// Throws if no file with that prefix can be written.
  explicit Trace(std::string file_prefix);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  /// Writes the file, if `end` has not.
  ~Trace();

  bool is_recording() const { return recording_; }
  Clock::time_point start() const { return start_; }
  int64_t start_since_1970() const { return start_since_1970_; }

  void add_span(std::string_view name, Clock::time_point start, Clock::time_point end);
  void add_steps(std::span<const StepEvent> events);

  /// Writes the file and returns its path; "" from the second call on.
  std::string end();

 private:
  std::string head(std::string_view category, const std::string& name, Clock::time_point start,
                   Clock::time_point end) const;
  bool drops_one();
  void add_line(std::string line);
  std::string unused_path() const;

  std::string prefix_;
  int64_t start_since_1970_;
  Clock::time_point start_ = Clock::now();
  std::atomic<bool> recording_ = true;
  std::atomic<size_t> bytes_ = 0;
  std::atomic<size_t> dropped_ = 0;
  std::vector<std::string> lines_;
};

/// One run's events. Turning them into text waits until the run is over, or until there are many.
class TracedRun final : public StepObserver {
 public:
  explicit TracedRun(Trace& trace) : trace_(trace) {}

  void observe(const StepEvent& event) override;
  void finish();

 private:
  Trace& trace_;
  Trace::Clock::time_point start_ = Trace::Clock::now();
  Trace::Clock::time_point first_step_ = Trace::Clock::time_point::max();
  Trace::Clock::time_point last_step_;
  std::vector<StepEvent> events_;
};

}  // namespace tenspeed
