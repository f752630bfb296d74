#pragma once

#include <array>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "stage/histogram.h"
#include "stage/slot.h"

namespace tenspeed::stage {

using Clock = std::chrono::steady_clock;

struct FrameTimes {
  FrameMetadata metadata;
  Clock::time_point start;
  Clock::time_point bound;
  Clock::time_point ran;
  Clock::time_point end;
  std::shared_ptr<FrameEvents> events;  ///< null on the CPU
};

/// Turns the times of frames into spans, as each is done. The listener is called with no lock held.
class SpanLog {
 public:
  explicit SpanLog(std::function<void(const StageSpan&)> listener) : listener_(std::move(listener)) {}

  /// In the order of the frames. It tells the listener nothing yet.
  void add(FrameTimes times);
  void add_failure();
  /// Counts the frames that are done, and tells the listener.
  void collect();
  /// Waits for the others too.
  void finish();

  StageTelemetry summary();
  void reset();

 private:
  static constexpr size_t kSpans = std::tuple_size_v<decltype(StageTelemetry::spans)>;
  using Spans = std::array<StageSpan, kSpans>;

  std::optional<Spans> count_next();

  std::function<void(const StageSpan&)> listener_;
  std::mutex mutex_;
  std::vector<FrameTimes> pending_;
  std::array<Histogram, kSpans> wall_;
  Histogram device_;
  int64_t failures_ = 0;
};

}  // namespace tenspeed::stage
