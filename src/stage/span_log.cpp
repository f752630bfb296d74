#include "stage/span_log.h"

namespace tenspeed::stage {
namespace {

struct SpanKind {
  const char* name;
  Clock::time_point FrameTimes::*from;
  Clock::time_point FrameTimes::*to;
  bool has_device_work;
};

constexpr SpanKind kKinds[] = {
    {"inference", &FrameTimes::start, &FrameTimes::end, true},
    {"inference.bind", &FrameTimes::start, &FrameTimes::bound, false},
    {"inference.run", &FrameTimes::bound, &FrameTimes::ran, true},
    {"inference.get_outputs", &FrameTimes::ran, &FrameTimes::end, false},
};

}  // namespace

void SpanLog::add(FrameTimes times) {
  const std::lock_guard lock(mutex_);
  pending_.push_back(std::move(times));
}

void SpanLog::add_failure() {
  const std::lock_guard lock(mutex_);
  ++failures_;
}

std::optional<SpanLog::Spans> SpanLog::count_next() {
  const std::lock_guard lock(mutex_);
  if (pending_.empty()) return std::nullopt;
  if (const FrameEvents* events = pending_.front().events.get(); events && !events->done.is_done()) return std::nullopt;
  const FrameTimes times = std::move(pending_.front());
  pending_.erase(pending_.begin());

  std::optional<double> device_seconds;
  if (times.events) device_.add(device_seconds.emplace(times.events->done.seconds_since(times.events->start)));
  Spans spans;
  for (size_t i = 0; i < kSpans; ++i) {
    const auto& [name, from, to, has_device_work] = kKinds[i];
    spans[i] = {name, times.metadata, std::chrono::nanoseconds((times.*from).time_since_epoch()).count(),
                std::chrono::duration<double>(times.*to - times.*from).count(),
                has_device_work ? device_seconds : std::nullopt};
    wall_[i].add(spans[i].wall_seconds);
  }
  return spans;
}

void SpanLog::collect() {
  while (const std::optional<Spans> spans = count_next()) {
    if (!listener_) continue;
    for (const StageSpan& span : *spans) listener_(span);
  }
}

void SpanLog::finish() {
  if (const std::lock_guard lock(mutex_); !pending_.empty() && pending_.back().events)
    pending_.back().events->done.synchronize();
  collect();
}

StageTelemetry SpanLog::summary() {
  collect();
  const std::lock_guard lock(mutex_);
  StageTelemetry telemetry{wall_[0].count(), failures_};
  for (size_t i = 0; i < kSpans; ++i) {
    telemetry.spans[i] = {kKinds[i].name, wall_[i].percentiles()};
    if (kKinds[i].has_device_work && device_.count() > 0) telemetry.spans[i].device = device_.percentiles();
  }
  return telemetry;
}

void SpanLog::reset() {
  collect();
  const std::lock_guard lock(mutex_);
  wall_.fill({});
  device_ = {};
  failures_ = 0;
}

}  // namespace tenspeed::stage
