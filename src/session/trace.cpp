#include "session/trace.h"

#include <ctime>
#include <nlohmann/json.hpp>

#include "core/check.h"
#include "core/files.h"
#include "core/output_file.h"
#include "core/process.h"

namespace tenspeed {
namespace {

// Some 300,000 steps, and about as much as a trace viewer opens.
constexpr size_t kMostBytes = size_t{128} << 20;

std::string quoted_json(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

int64_t microseconds(Trace::Clock::duration time) {
  return std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

std::string types_and_shapes(const std::vector<StepFacts::Array>& arrays) {
  std::vector<std::string> items;
  for (const StepFacts::Array& array : arrays) {
    if (array.dtype != DType::Undefined)
      items.push_back(tenspeed::format(R"({{"{}":{}}})", onnx_name(array.dtype), array.shape));
  }
  return join(items, ",");
}

size_t bytes_in(const std::vector<StepFacts::Array>& arrays, bool constant) {
  size_t bytes = 0;
  for (const StepFacts::Array& array : arrays) {
    if (array.dtype == DType::Undefined || array.is_constant != constant) continue;
    bytes += element_count(array.shape) * size_of(array.dtype);
  }
  return bytes;
}

// ONNX Runtime gives these numbers as strings.
std::string arguments_of(const StepEvent& event) {
  const auto& [inputs, outputs, flops] = *event.facts;
  return format(R"("op_name":{},"provider":{},"node_index":"{}","input_type_shape":[{}],"output_type_shape":[{}],)"
                R"("activation_size":"{}","parameter_size":"{}","output_size":"{}","kernel":{},"flops":"{:.0f}")",
                quoted_json(event.step->operation.type), quoted_json(std::string(event.step->provider)),
                event.step->index, types_and_shapes(inputs), types_and_shapes(outputs), bytes_in(inputs, false),
                bytes_in(inputs, true), bytes_in(outputs, false),
                quoted_json(std::string(event.kernel ? event.kernel->name() : "control_flow")), flops);
}

}  // namespace

Trace::Trace(std::string file_prefix) : prefix_(std::move(file_prefix)), start_since_1970_(nanoseconds_since_1970()) {
  // Better to fail now than after the runs.
  const OutputFile trial(unused_path());
}

Trace::~Trace() {
  // A load that failed has no events, and leaves no file.
  if (lines_.empty()) return;
  try {
    end();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a destructor has nobody to tell
  }
}

void Trace::add_span(std::string_view name, Clock::time_point start, Clock::time_point end) {
  if (!drops_one()) add_line(head("Session", std::string(name), start, end) + "}}");
}

void Trace::add_steps(std::span<const StepEvent> events) {
  for (const StepEvent& event : events) {
    if (drops_one()) continue;
    add_line(head("Node", event.step->name + "_kernel_time", event.start, event.end) + arguments_of(event) + "}}");
  }
}

std::string Trace::end() {
  if (!recording_.exchange(false)) return "";
  std::vector<std::string> lines;
  {
    const auto lock = lock_briefly(this);
    lines.swap(lines_);
  }
  if (dropped_ > 0) {
    const Clock::time_point now = Clock::now();
    lines.push_back(head("Session", "events_dropped", now, now) + format(R"("count":"{}"}}}})", dropped_.load()));
  }
  std::string path = unused_path();
  OutputFile file(path);
  file.write("[");
  for (const std::string& line : lines) {
    file.write(&line == lines.data() ? "\n" : ",\n");
    file.write(line);
  }
  file.write("\n]\n");
  file.commit();
  return path;
}

/// Up to the brace that opens the arguments. Both ends are rounded alike, so that nested events stay nested.
std::string Trace::head(std::string_view category, const std::string& name, Clock::time_point start,
                        Clock::time_point end) const {
  const int64_t since = microseconds(start - start_);
  return format(R"({{"cat":"{}","pid":{},"tid":{},"dur":{},"ts":{},"ph":"X","name":{},"args":{{)", category,
                process_id(), thread_id(), microseconds(end - start_) - since, since, quoted_json(name));
}

bool Trace::drops_one() {
  if (bytes_ < kMostBytes) return false;
  ++dropped_;
  return true;
}

void Trace::add_line(std::string line) {
  line.shrink_to_fit();
  bytes_ += line.size();
  const auto lock = lock_briefly(this);
  if (recording_) lines_.push_back(std::move(line));
}

/// Sessions that start in the same millisecond must not replace each other's traces.
std::string Trace::unused_path() const {
  for (int64_t milliseconds = start_since_1970_ / 1'000'000;; ++milliseconds) {
    const std::time_t seconds = milliseconds / 1000;
    std::tm local{};
    char stamp[32] = {};
    std::strftime(stamp, sizeof stamp, "%Y-%m-%d_%H-%M-%S", localtime_r(&seconds, &local));
    std::string path = format("{}_{}_{:03}.json", prefix_, std::string_view(stamp), milliseconds % 1000);
    if (path.find('\0') != std::string::npos || !status_of(path)) return path;
  }
}

void TracedRun::observe(const StepEvent& event) {
  constexpr size_t kMostWaiting = 4096;
  first_step_ = std::min(first_step_, event.start);
  last_step_ = event.end;
  events_.push_back(event);
  if (events_.size() < kMostWaiting) return;
  trace_.add_steps(events_);
  events_.clear();
}

void TracedRun::finish() {
  const Trace::Clock::time_point end = Trace::Clock::now();
  trace_.add_steps(events_);
  trace_.add_span("SequentialExecutor::Execute", std::min(first_step_, end), first_step_ < end ? last_step_ : end);
  trace_.add_span("model_run", start_, end);
}

}  // namespace tenspeed
