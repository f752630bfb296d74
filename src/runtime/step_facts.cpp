#include "runtime/step_facts.h"

#include "runtime/matrix_work.h"

namespace tenspeed {
namespace {

StepFacts::Array array_of(const Value* value) {
  if (value == nullptr || !value->is_tensor()) return {};
  return {value->dtype(), value->tensor().shape()};
}

StepFactsPtr complete(StepFacts facts, const Step& step, const Program& program) {
  for (size_t i = 0; i < facts.inputs.size(); ++i) {
    facts.inputs[i].is_constant = step.inputs[i] != kNoSlot && program.slots[step.inputs[i]].is_constant;
  }
  facts.flops = step.body_work ? step.body_work->flops(facts) : matrix_flops(step.operation, facts);
  return std::make_shared<const StepFacts>(std::move(facts));
}

}  // namespace

std::vector<StepFactsPtr> facts_of(const Schedule& schedule, const Program& program) {
  const auto arrays_of = [&](std::span<const TensorId> ids) {
    std::vector<StepFacts::Array> arrays(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != kNone) arrays[i] = {schedule.tensors[ids[i]].operand.dtype, schedule.tensors[ids[i]].operand.shape};
    }
    return arrays;
  };
  std::vector<StepFactsPtr> all;
  all.reserve(schedule.tasks.size());
  for (const Task& task : schedule.tasks) {
    StepFacts facts{arrays_of(task.inputs), arrays_of(task.outputs)};
    const bool only_changes_layout = task.kernel != task.step->kernel.get();
    all.push_back(only_changes_layout ? std::make_shared<const StepFacts>(std::move(facts))
                                      : complete(std::move(facts), *task.step, program));
  }
  return all;
}

StepFactsPtr facts_of(const Step& step, const Program& program, std::span<const Value* const> inputs,
                      std::span<const Value> outputs) {
  StepFacts facts;
  for (const Value* input : inputs) facts.inputs.push_back(array_of(input));
  for (const Value& output : outputs) facts.outputs.push_back(array_of(&output));
  return complete(std::move(facts), step, program);
}

}  // namespace tenspeed
