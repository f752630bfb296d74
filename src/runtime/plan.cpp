#include "runtime/plan.h"

#include <bit>
#include <cstring>

#include "core/check.h"
#include "runtime/scheduler.h"

namespace tenspeed {
namespace {

void describe_address(const Schedule& schedule, const PlannedTensor& tensor, Operand& operand) {
  uint64_t offset = tensor.offset * size_of(operand.dtype);
  const Buffer* buffer = &schedule.buffers[tensor.buffer];
  for (; buffer->parent != kNone; buffer = &schedule.buffers[buffer->parent]) offset += buffer->offset;
  operand.moves = buffer->kind == Buffer::Kind::Slot || buffer->kind == Buffer::Kind::Result;
  operand.alignment = uint8_t{1} << std::countr_zero(offset | kDeviceAlignment);
}

void gather_operands(const Schedule& schedule, const Task& task, std::span<const TensorId> ids,
                     std::vector<Operand>& operands) {
  operands.resize(ids.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    operands[i] = ids[i] == kNone ? Operand() : schedule.tensors[ids[i]].operand;
    if (task.memory == kHost || ids[i] == kNone || schedule.tensors[ids[i]].buffer == kNone) continue;
    describe_address(schedule, schedule.tensors[ids[i]], operands[i]);
  }
}

void prepare_calls(Schedule& schedule, int threads, Plan& plan) {
  const auto add_addresses = [&](std::span<const TensorId> ids) {
    for (const TensorId id : ids) {
      Plan::Address& address = plan.addresses.emplace_back();
      if (id == kNone) continue;
      const PlannedTensor& tensor = schedule.tensors[id];
      address = {tensor.buffer, tensor.offset * static_cast<int64_t>(size_of(tensor.operand.dtype))};
    }
    return plan.addresses.size();
  };
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  size_t address_count = 0;
  for (const Task& task : schedule.tasks) address_count += task.inputs.size() + task.outputs.size() + 1;
  plan.addresses.reserve(address_count);
  plan.calls.reserve(schedule.tasks.size());
  for (Task& task : schedule.tasks) {
    gather_operands(schedule, task, task.inputs, inputs);
    gather_operands(schedule, task, task.outputs, outputs);
    Launch launch;
    try {
      launch = task.kernel->prepare(inputs, outputs, threads);
    } catch (...) {
      rethrow_at(to_string(*task.step));
    }
    if (launch.workspace_bytes > 0) {
      task.workspace = static_cast<BufferId>(schedule.buffers.size());
      schedule.buffers.push_back({.memory = task.memory, .bytes = launch.workspace_bytes});
    }
    const size_t first_input = plan.addresses.size();
    const size_t first_output = add_addresses(task.inputs);
    const size_t workspace = add_addresses(task.outputs);
    plan.addresses.push_back({task.workspace});
    plan.calls.push_back({task.step, task.kernel, task.memory, std::move(launch.run), first_input, first_output,
                          workspace, launch.can_be_replayed});
  }
}

}  // namespace

bool Plan::fits(std::span<const Value> slots) const {
  for (const Guard& guard : guards) {
    if (!slots[guard.slot].is_tensor()) return false;
    const Tensor& tensor = slots[guard.slot].tensor();
    if (tensor.dtype() != guard.dtype || tensor.shape() != guard.shape) return false;
    if (guard.elements == nullptr || tensor.size() == 0) continue;
    if (std::memcmp(tensor.raw(), guard.elements->raw(), tensor.byte_size()) != 0) return false;
  }
  return true;
}

std::unique_ptr<Plan> make_plan(const Program& program, size_t begin, std::span<const Value> slots,
                                const PlanOptions& options, PlanScratch& scratch) {
  auto plan = std::make_unique<Plan>();
  schedule_segment(program, begin, slots, options, scratch, *plan);
  Schedule& schedule = scratch.schedule;
  if (plan->end == begin) return nullptr;
  if (options.free_layout) {
    place_concat_inputs(schedule);
    pad_pitches(schedule);
  }
  prepare_calls(schedule, options.threads, *plan);
  plan->arena_bytes = assign_offsets(schedule, options.memories.size());
  plan->buffers = schedule.buffers;
  return plan;
}

}  // namespace tenspeed
