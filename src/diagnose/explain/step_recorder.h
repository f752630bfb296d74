#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "diagnose/explain/graph_views.h"
#include "diagnose/explain/memory_meter.h"
#include "runtime/executor.h"

namespace tenspeed::diagnose {

/// Of samples that are not empty; the lower one of an even number.
double median(std::vector<double> samples);
double fastest(std::vector<double> samples);

/// Runs a model on one set of inputs, and notes what each step works on and how long it takes.
class StepRecorder final : StepObserver {
 public:
  /// The model must outlive this.
  StepRecorder(const LoadedModel& model, const Inputs& inputs);

  /// The first run, which plans. It notes all but the times. Shapes and memory are those of a loop's first turn.
  void survey();
  /// Returns the seconds of a run that nobody observes.
  double time_run();
  /// Returns the share of that run that passed outside its kernels, the observing included.
  double time_steps();
  /// Whether a run has done other matrix work than the first, as one with random lengths does.
  bool work_varies() const { return work_varies_; }

  const SlotTypes& slot_types() const { return slot_types_; }
  /// In the order of their first calls. `summarize` gets the times from the calls of `time_steps`.
  std::vector<TimedStep> steps(const std::unordered_map<const Step*, int>& node_of,
                               double (*summarize)(std::vector<double>)) const;

 private:
  struct Place {
    const Program* program;
    const Step* owner;  ///< itself, or the step whose fallback it is in
    const Step* outer;  ///< the control flow around it, or null
  };
  struct Record {
    const Step* owner;
    TimedStep step;
    std::vector<double> seconds;  ///< of each run
  };
  using Key = std::pair<const Step*, const Kernel*>;

  void index(const Step& step, const Place& place);
  void run(StepObserver* observer);
  void observe(const StepEvent& event) override;
  void survey_step(const StepEvent& event);
  void survey_memory_and_types(const StepEvent& event);

  const LoadedModel& model_;
  std::vector<Value> inputs_;
  RunResources resources_;
  Executor executor_;
  std::unordered_map<const Step*, Place> places_;

  size_t timed_runs_ = 0;
  double flops_ = 0;  // of the current run
  double surveyed_flops_ = 0;
  bool work_varies_ = false;
  std::vector<Record> records_;
  std::map<Key, size_t> positions_;
  std::map<Key, HeldBytes> held_;
  MemoryMeter meter_;
  SlotTypes slot_types_;
};

}  // namespace tenspeed::diagnose
