#include "runtime/executor.h"

#include <algorithm>
#include <chrono>

#include "core/address_sanitizer.h"
#include "core/check.h"
#include "runtime/control_flow.h"

namespace tenspeed {
namespace {

// For each segment. Planning is cheap, so this need only cover the few shapes that a program alternates between.
constexpr size_t kMostPlans = 8;

/// Under AddressSanitizer, the only parts of the arena that a call may touch are its own buffers.
void set_buffers_accessible(const Plan& plan, const Plan::Call& call, std::span<std::byte* const> bases,
                            bool accessible) {
  for (size_t i = call.first_input; kAddressSanitizer && i <= call.workspace; ++i) {
    BufferId id = plan.addresses[i].buffer;
    if (id == kNone) continue;
    if (plan.buffers[id].parent != kNone) id = plan.buffers[id].parent;
    const Buffer& buffer = plan.buffers[id];
    if (buffer.kind == Buffer::Kind::Arena && buffer.memory == kHost)
      set_accessible(bases[id], buffer.bytes, accessible);
  }
}

}  // namespace

Executor::Executor(const Program& program, RunResources& resources, bool outputs_leave)
    : program_(program),
      resources_(resources),
      outputs_leave_(outputs_leave),
      slots_(program.slots.size()),
      destinations_(program) {}

const Value& Executor::value_of(SlotId slot) const {
  return program_.slots[slot].is_constant ? *program_.slots[slot].constant : slots_[slot];
}

void Executor::run() {
  resources_.check_not_terminated();
  if (outputs_leave_) resources_.age_outputs();
  for (size_t position = 0; position < program_.steps.size();) {
    if (ReadyPlan* ready = program_.steps[position].unplanned ? nullptr : plan_from(position)) {
      run_plan(*ready);
      position = ready->plan->end;
    } else {
      run_unplanned(position++);
    }
  }
}

void Executor::finish() {
  for (const SlotId slot : program_.inputs) slots_[slot] = {};
  for (const Program::DeviceInput& input : program_.device_inputs) slots_[input.slot] = {};
  for (const SlotId slot : program_.outputs) slots_[slot] = {};
  destinations_.clear();
}

void Executor::reset() {
  std::ranges::fill(slots_, Value());
  destinations_.clear();
  result_memory_.clear();
  step_outputs_.clear();
  state.clear();
  for (auto& [position, bodies] : bodies_) {
    for (Executor& body : bodies) body.reset();
  }
}

Executor::ReadyPlan* Executor::plan_from(size_t position) {
  std::vector<ReadyPlan>& plans = plans_[position];
  const bool observed = resources_.is_observed();
  auto found = std::ranges::find_if(plans, [&](const ReadyPlan& ready) {
    return ready.plan->fits(slots_) && (!observed || ready.facts.size() == ready.plan->calls.size());
  });
  if (found == plans.end()) {
    std::unique_ptr<Plan> plan =
        make_plan(program_, position, slots_, resources_.plan_options(), resources_.plan_scratch);
    if (!plan) return nullptr;
    std::vector<StepFactsPtr> facts;
    if (observed) facts = facts_of(resources_.plan_scratch.schedule, program_);
    if (plans.size() < kMostPlans) plans.emplace_back();
    found = plans.end() - 1;
    found->replays = {};
    found->bases.resize(plan->buffers.size());
    found->pointers.resize(plan->addresses.size());
    found->plan = std::move(plan);
    found->facts = std::move(facts);
  }
  std::rotate(plans.begin(), found, found + 1);
  return plans.data();
}

void Executor::locate_buffers(ReadyPlan& ready) {
  const Plan& plan = *ready.plan;
  SmallVector<std::byte*, 4> arenas;
  for (size_t memory = 0; memory < plan.arena_bytes.size(); ++memory) {
    arenas.push_back(resources_.arena(static_cast<MemoryId>(memory), plan.arena_bytes[memory]));
  }
  result_memory_.resize(std::max(result_memory_.size(), plan.buffers.size()));
  if (!destinations_.empty()) destinations_.place_results(plan, result_memory_);
  // Backwards, as a parent comes after its children.
  for (size_t id = plan.buffers.size(); id-- > 0;) {
    const Buffer& buffer = plan.buffers[id];
    const void* base = buffer.address;
    if (buffer.kind == Buffer::Kind::Arena) {
      base = (buffer.parent == kNone ? arenas[buffer.memory] : ready.bases[buffer.parent]) + buffer.offset;
    } else if (buffer.kind == Buffer::Kind::Slot) {
      base = slots_[buffer.slot].tensor().raw();
    } else if (buffer.kind == Buffer::Kind::Result && result_memory_[id]) {
      base = result_memory_[id].get();
    } else if (buffer.kind == Buffer::Kind::Result) {
      const bool leaves = outputs_leave_ && program_.slots[buffer.slot].is_output;
      result_memory_[id] = leaves ? resources_.allocate_output(buffer.memory, buffer.bytes)
                                  : resources_.borrow(buffer.memory, buffer.bytes);
      base = result_memory_[id].get();
    }
    ready.bases[id] = static_cast<std::byte*>(const_cast<void*>(base));
  }
  for (size_t i = 0; i < plan.addresses.size(); ++i) {
    const Plan::Address& address = plan.addresses[i];
    ready.pointers[i] = address.buffer == kNone ? nullptr : ready.bases[address.buffer] + address.offset;
  }
}

template <class Work, class Facts>
void Executor::run_step(const Step& step, const Kernel* kernel, const Work& work, const Facts& facts) {
  try {
    const RunOptions* options = resources_.run_options;
    if (options != nullptr) resources_.check_not_terminated();
    if (!resources_.is_observed()) return work();
    StepEvent event{.step = &step, .kernel = kernel, .start = StepEvent::Clock::now()};
    work();
    resources_.synchronize();
    event.end = StepEvent::Clock::now();
    event.facts = facts();
    if (resources_.observer != nullptr) resources_.observer->observe(event);
    if (options == nullptr || !options->on_step || kernel == nullptr) return;
    const std::chrono::duration<double> time = event.end - event.start;
    options->on_step({step.name, step.operation.type, kernel->name(), time.count(), event.facts->flops});
  } catch (...) {
    rethrow_at(to_string(step));
  }
}

void Executor::run_plan(ReadyPlan& ready) {
  const Plan& plan = *ready.plan;
  locate_buffers(ready);
  void* const* pointers = ready.pointers.data();
  const bool replays = plan.arena_bytes.size() > 1 && !resources_.is_observed();
  if (replays) ready.replays.begin_run(plan, ready.pointers, resources_);
  for (size_t i = 0; i < plan.calls.size(); ++i) {
    if (const size_t queued = replays ? ready.replays.run_from(i) : 0; queued > 0) {
      i += queued - 1;
      continue;
    }
    const Plan::Call& call = plan.calls[i];
    const Frame frame{pointers + call.first_input, pointers + call.first_output, pointers[call.workspace],
                      resources_.stream(call.memory)};
    set_buffers_accessible(plan, call, ready.bases, true);
    run_step(
        *call.step, call.kernel, [&] { call.run(frame); }, [&] { return ready.facts[i]; });
    set_buffers_accessible(plan, call, ready.bases, false);
  }
  for (const Plan::Result& result : plan.results) {
    const std::shared_ptr<void>& memory = result_memory_[result.buffer];
    slots_[result.slot] =
        result.known != nullptr ? *result.known : Tensor::borrow(result.dtype, result.shape, memory.get(), memory);
  }
  for (const Plan::Result& result : plan.results) result_memory_[result.buffer].reset();
  for (const Plan::Guard& guard : plan.guards) release_if_done(guard.slot, plan.end);
}

void Executor::run_unplanned(size_t position) {
  const Step& step = program_.steps[position];
  step_inputs_.clear();
  for (const SlotId slot : step.inputs) step_inputs_.push_back(slot == kNoSlot ? nullptr : &value_of(slot));
  step_outputs_.assign(step.outputs.size(), {});
  const auto evaluate = [&] {
    if (step.control_flow) {
      std::vector<Executor>& bodies = bodies_[position];
      for (size_t i = bodies.size(); i < step.control_flow->bodies.size(); ++i) {
        bodies.emplace_back(step.control_flow->bodies[i], resources_);
      }
      return step.control_flow->run(bodies, step_inputs_, step_outputs_);
    }
    // A tuned kernel knows only numeric tensors; its fallback starts with the operator's plain kernel.
    const bool has_plain_fallback = step.schema != nullptr && step.memory == kHost && !step.fallback.empty();
    const Kernel* kernel = has_plain_fallback ? step.fallback[0].kernel.get() : step.kernel.get();
    require(kernel != nullptr, "its inputs must be numeric tensors");
    if (has_plain_fallback) {
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        if (step_inputs_[i] != nullptr) step_inputs_[i] = &value_of(step.fallback[0].inputs[i]);
      }
    }
    kernel->evaluate(step_inputs_, step_outputs_, resources_.stream(step.memory));
  };
  run_step(step, step.kernel.get(), evaluate, [&] { return facts_of(step, program_, step_inputs_, step_outputs_); });
  for (size_t i = 0; i < step.outputs.size(); ++i) {
    slots_[step.outputs[i]] = std::move(step_outputs_[i]);
    release_if_done(step.outputs[i], position + 1);
  }
  for (const SlotId slot : step.inputs) {
    if (slot == kNoSlot) continue;
    destinations_.note_shared(slot);
    release_if_done(slot, position + 1);
  }
}

void Executor::release_if_done(SlotId slot, size_t end) {
  if (program_.slots[slot].last_use < end) slots_[slot] = {};
}

}  // namespace tenspeed
