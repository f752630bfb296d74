#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime/destinations.h"
#include "runtime/replays.h"
#include "runtime/run_resources.h"

namespace tenspeed {

/// Runs a program, for one thread at a time, and keeps its plans for the next time.
class Executor {
 public:
  /// With `outputs_leave`, they go to the session's caller, so their memory is never reused.
  Executor(const Program& program, RunResources& resources, bool outputs_leave = false);

  RunResources& resources() const { return resources_; }

  size_t input_count() const { return program_.inputs.size(); }
  void set_input(size_t i, Value value) { slots_[program_.inputs[i]] = std::move(value); }
  void set_device_input(const Program::DeviceInput& input, Tensor tensor) { slots_[input.slot] = std::move(tensor); }
  /// Once the inputs are set: offers memory for an output, which `output` may then lie in. It must last until `finish`.
  void offer_destination(size_t i, const Tensor& tensor) { destinations_.add(program_.outputs[i], tensor, slots_); }
  void run();
  /// It may share memory with an input, a constant or another output.
  const Value& output(size_t i) const { return value_of(program_.outputs[i]); }
  /// Lets go of the inputs and outputs.
  void finish();
  /// Lets go of every value, after a failed run.
  void reset();

  /// What a loop keeps between the runs of its body. It is here so that its memory serves the next loop too.
  std::vector<Value> state;

 private:
  struct ReadyPlan {
    std::unique_ptr<Plan> plan;
    std::vector<std::byte*> bases;    // of each buffer
    std::vector<void*> pointers;      // for each address
    std::vector<StepFactsPtr> facts;  // for each call, if it was planned in a run that is observed
    Replays replays;
  };

  const Value& value_of(SlotId slot) const;
  ReadyPlan* plan_from(size_t position);
  void locate_buffers(ReadyPlan& ready);
  void run_plan(ReadyPlan& ready);
  void run_unplanned(size_t position);
  void release_if_done(SlotId slot, size_t end);
  template <class Work, class Facts>
  void run_step(const Step& step, const Kernel* kernel, const Work& work, const Facts& facts);

  const Program& program_;
  RunResources& resources_;
  bool outputs_leave_;
  std::vector<Value> slots_;
  Destinations destinations_;
  std::unordered_map<size_t, std::vector<ReadyPlan>> plans_;  // by first step, the most recently used first
  std::unordered_map<size_t, std::vector<Executor>> bodies_;  // by control-flow step

  // Scratch.
  std::vector<std::shared_ptr<void>> result_memory_;
  std::vector<const Value*> step_inputs_;
  std::vector<Value> step_outputs_;
};

}  // namespace tenspeed
