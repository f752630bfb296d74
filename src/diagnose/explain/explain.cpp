#include "diagnose/explain/explain.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <optional>

#include "core/check.h"
#include "core/output_file.h"
#include "diagnose/explain/findings.h"
#include "diagnose/explain/graph_views.h"
#include "diagnose/explain/measure_peaks.h"
#include "diagnose/explain/missed_fusions.h"
#include "diagnose/explain/page.h"
#include "diagnose/explain/step_recorder.h"

namespace tenspeed::diagnose {
namespace {

constexpr size_t kLeastRuns = 3;
constexpr size_t kMostRuns = 1001;

LoadedModel load(const Subject& subject) {
  Model model = subject.read();
  make_names_unique(*model.graph);
  SessionOptions options = subject.options;
  options.custom_operators.clear();  // reading has attached them
  try {
    return load_model(std::move(model), options);
  } catch (...) {
    rethrow_at(subject.origin());
  }
}

void run_first(StepRecorder& recorder, const Subject& subject) try { recorder.survey(); } catch (const Error& error) {
  std::vector<std::string> inputs;
  for (const auto& [name, value] : subject.inputs) inputs.push_back(format("'{}' {}", name, value));
  fail(error.code(), "{}: {}; the inputs were {}", subject.origin(), error.what(), join(inputs, ", "));
}

/// Timing its steps slows a run down, so whole runs are timed in turns of their own.
void time_runs(StepRecorder& recorder, double budget, const Progress& progress, Explanation& explanation) {
  constexpr int64_t kTicks = 100;
  const auto start = std::chrono::steady_clock::now();
  const std::clock_t processor_start = std::clock();
  std::vector<double> latencies;
  for (double done = 0; done < 1;) {
    progress("timing", static_cast<int64_t>(done * kTicks), kTicks);
    latencies.push_back(recorder.time_run());
    explanation.share_outside_kernels = std::min(explanation.share_outside_kernels, recorder.time_steps());
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    explanation.processor_share = static_cast<double>(std::clock() - processor_start) / CLOCKS_PER_SEC / spent.count();
    const auto runs = static_cast<double>(latencies.size());
    done = std::clamp(budget > 0 ? spent.count() / budget : 1, runs / kMostRuns, runs / kLeastRuns);
  }
  progress("timing", kTicks, kTicks);
  explanation.work_varies = recorder.work_varies();
  explanation.runs = std::ssize(latencies);
  explanation.fastest_latency = fastest(latencies);
  explanation.latency = median(std::move(latencies));
}

void measure(const Subject& subject, double seconds, Explanation& explanation) {
  std::optional<passes::NearMissWatch> watch(std::in_place);
  const LoadedModel model = load(subject);
  const std::vector<passes::NearMiss> misses = watch->misses();
  watch.reset();
  subject.progress("loading", 1, 1);

  StepRecorder recorder(model, subject.inputs);
  run_first(recorder, subject);
  time_runs(recorder, seconds, subject.progress, explanation);
  ProgramView view = view_of(model, recorder.slot_types(), explanation.before);
  explanation.steps = recorder.steps(view.node_of, median);
  explanation.after = std::move(view.graph);
  explanation.report = model.report;
  model.providers.front()->describe(explanation.report);
  explanation.near_misses = missed_fusions(misses, explanation.before, explanation.after);
}

}  // namespace

Explanation explain(const Subject& subject, const ExplainOptions& options) {
  require(options.seconds >= 0, "the time must be from 0 seconds up, got {}", options.seconds);
  if (!options.page.empty()) subject.prepare_to_write(options.page);

  subject.progress("loading", 0, 1);
  Explanation explanation{.model = subject.origin()};
  {
    Model model = subject.read();
    make_names_unique(*model.graph);
    explanation.weight_bytes = weight_bytes(model);
    explanation.before = view_of(model, subject.inputs);
  }
  measure(subject, options.seconds, explanation);
  subject.progress("measuring the machine", 0, 1);
  explanation.peaks = measure_peaks(explanation.steps, explanation.report, subject.options);
  subject.progress("measuring the machine", 1, 1);
  explanation.findings = findings_of(explanation, subject.options);

  if (!options.page.empty()) {
    OutputFile page(options.page);
    page.write(to_html(explanation));
    page.commit();
  }
  return explanation;
}

}  // namespace tenspeed::diagnose
