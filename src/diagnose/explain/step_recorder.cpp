#include "diagnose/explain/step_recorder.h"

#include <algorithm>

#include "core/float_mode.h"
#include "core/format.h"
#include "diagnose/explain/step_kinds.h"

namespace tenspeed::diagnose {
namespace {

using Clock = StepEvent::Clock;
using Role = TimedStep::Role;

double seconds_in(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

std::string type_text(DType dtype, const Shape& shape) { return format("{} {}", dtype, shape); }

std::string type_text(const Value& value) {
  return value.is_tensor() ? type_text(value.dtype(), value.tensor().shape()) : to_string(value);
}

Role role_of(const StepEvent& event, const Step& owner) {
  if (event.kernel != event.step->kernel.get()) return Role::LayoutCopy;
  if (is_transfer(*event.step)) return Role::Transfer;
  return event.step == &owner ? Role::Kernel : Role::Body;
}

void count_traffic(const StepFacts& facts, TimedStep& step) {
  int64_t written = 0;
  for (const StepFacts::Array& output : facts.outputs) written += bytes_of(output);
  step.bytes += static_cast<double>(written);
  // A lookup reads only the rows that it gives.
  const bool looks_up = step.op.starts_with("Gather") || step.op.starts_with("Embed");
  for (const StepFacts::Array& input : facts.inputs) {
    const auto read = static_cast<double>(looks_up ? std::min(bytes_of(input), written) : bytes_of(input));
    step.bytes += read;
    if (input.is_constant) step.weight_bytes += read;
  }
}

}  // namespace

double median(std::vector<double> samples) {
  const auto middle = samples.begin() + (std::ssize(samples) - 1) / 2;
  std::ranges::nth_element(samples, middle);
  return *middle;
}

double fastest(std::vector<double> samples) { return std::ranges::min(samples); }

StepRecorder::StepRecorder(const LoadedModel& model, const Inputs& inputs)
    : model_(model),
      inputs_(model.defaults),
      resources_(model.plan_options),
      executor_(model.program, resources_, true) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (const auto given = inputs.find(model.inputs[i].name); given != inputs.end()) inputs_[i] = given->second;
    slot_types_[{&model.program, model.program.inputs[i]}] = type_text(inputs_[i]);
  }
  for (const Step& step : model.program.steps) index(step, {&model.program, &step, nullptr});
}

void StepRecorder::index(const Step& step, const Place& place) {
  places_.emplace(&step, place);
  for (const Step& inner : step.fallback) index(inner, place);
  for (const Program& body : bodies_of(step)) {
    for (const Step& inner : body.steps) index(inner, {&body, &inner, &step});
  }
}

void StepRecorder::run(StepObserver* observer) {
  const FloatMode mode(model_.flushes_denormals || FloatMode::flushes_denormals());
  resources_.observer = observer;
  flops_ = 0;
  for (size_t i = 0; i < inputs_.size(); ++i) executor_.set_input(i, inputs_[i]);
  executor_.run();
  resources_.synchronize();
}

void StepRecorder::survey() {
  run(this);
  surveyed_flops_ = flops_;
  const Program& program = model_.program;
  for (size_t i = 0; i < program.outputs.size(); ++i)
    slot_types_[{&program, program.outputs[i]}] = type_text(executor_.output(i));
  executor_.finish();
}

double StepRecorder::time_run() {
  const Clock::time_point start = Clock::now();
  run(nullptr);
  executor_.finish();
  return seconds_in(Clock::now() - start);
}

double StepRecorder::time_steps() {
  ++timed_runs_;
  for (Record& record : records_) record.seconds.push_back(0);
  const Clock::time_point start = Clock::now();
  run(this);
  executor_.finish();
  const double seconds = seconds_in(Clock::now() - start);
  work_varies_ |= flops_ != surveyed_flops_;
  double in_kernels = 0;
  for (const Record& record : records_) in_kernels += record.seconds.back();
  return seconds > 0 ? 1 - in_kernels / seconds : 0;
}

void StepRecorder::observe(const StepEvent& event) {
  flops_ += event.facts->flops;
  if (timed_runs_ == 0) return survey_step(event);
  // Only a random condition leads to a step that the survey has not met.
  const auto position = positions_.find({event.step, event.kernel});
  if (position != positions_.end()) records_[position->second].seconds.back() += seconds_in(event.end - event.start);
}

void StepRecorder::survey_step(const StepEvent& event) {
  const Key key{event.step, event.kernel};
  if (!held_.contains(key)) survey_memory_and_types(event);
  if (event.kernel == nullptr) return;
  const auto [position, is_new] = positions_.try_emplace(key, records_.size());
  if (is_new) {
    const Step& owner = *places_.at(event.step).owner;
    records_.push_back({&owner,
                        {.role = role_of(event, owner),
                         .op = event.step->operation.type,
                         .provider = std::string(event.step->provider),
                         .kernel = std::string(event.kernel->name()),
                         .dtype = event.facts->inputs.empty() ? DType::Undefined : event.facts->inputs[0].dtype,
                         .held = held_.at(key)}});
  }
  TimedStep& step = records_[position->second].step;
  ++step.calls;
  step.flops += event.facts->flops;
  count_traffic(*event.facts, step);
}

/// A segment is planned just before its first step runs, so the planner's scratch still describes it then.
void StepRecorder::survey_memory_and_types(const StepEvent& event) {
  const Place& place = places_.at(event.step);
  const Program& program = *place.program;
  for (const Step* outer = place.outer; outer != nullptr; outer = places_.at(outer).outer) {
    meter_.advance(*places_.at(outer).program, outer->index);
  }
  const PlanScratch& scratch = resources_.plan_scratch;
  const std::vector<Task>& tasks = scratch.schedule.tasks;
  if (!tasks.empty() && tasks[0].step == event.step && tasks[0].kernel == event.kernel) {
    meter_.advance(program, place.owner->index, &scratch.schedule);
    const std::vector<HeldBytes> held = meter_.add_plan(program, scratch.schedule);
    for (size_t t = 0; t < tasks.size(); ++t) held_[{tasks[t].step, tasks[t].kernel}] = held[t];
    for (const SlotId slot : scratch.seen_slots) {
      const Operand& operand = scratch.schedule.tensors[scratch.tensor_of_slot[slot]].operand;
      slot_types_.try_emplace({&program, slot}, type_text(operand.dtype, operand.shape));
    }
    return;
  }
  meter_.advance(program, place.owner->index);
  held_[{event.step, event.kernel}] = meter_.add_step(program, *event.step, *event.facts);
  if (event.kernel != event.step->kernel.get()) return;
  const auto note_types = [&](const std::vector<SlotId>& slots, const std::vector<StepFacts::Array>& arrays) {
    for (size_t i = 0; i < slots.size(); ++i) {
      if (arrays[i].dtype == DType::Undefined) continue;
      slot_types_.try_emplace({&program, slots[i]}, type_text(arrays[i].dtype, arrays[i].shape));
    }
  };
  note_types(event.step->inputs, event.facts->inputs);
  note_types(event.step->outputs, event.facts->outputs);
}

std::vector<TimedStep> StepRecorder::steps(const std::unordered_map<const Step*, int>& node_of,
                                           double (*summarize)(std::vector<double>)) const {
  std::vector<TimedStep> steps;
  for (const Record& record : records_) {
    TimedStep& step = steps.emplace_back(record.step);
    step.node = node_of.at(record.owner);
    step.seconds = summarize(record.seconds);
  }
  return steps;
}

}  // namespace tenspeed::diagnose
