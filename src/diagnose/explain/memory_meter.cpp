#include "diagnose/explain/memory_meter.h"

#include <algorithm>
#include <set>

#include "diagnose/explain/step_kinds.h"

namespace tenspeed::diagnose {
namespace {

void add(HeldBytes& held, MemoryId memory, int64_t bytes) { (memory == kHost ? held.host : held.device) += bytes; }

/// The tasks from `first` up to `end` need the buffer.
struct Life {
  size_t first = 0;
  size_t end = 0;
};

/// The outermost buffers that the task touches and the plan has made.
std::set<BufferId> buffers_of(const Schedule& schedule, const Task& task) {
  std::set<BufferId> ids;
  const auto add_root = [&](BufferId id) {
    if (id == kNone) return;
    while (schedule.buffers[id].parent != kNone) id = schedule.buffers[id].parent;
    const Buffer::Kind kind = schedule.buffers[id].kind;
    if (kind == Buffer::Kind::Arena || kind == Buffer::Kind::Result) ids.insert(id);
  };
  for (const TensorId id : task.inputs) add_root(id == kNone ? kNone : schedule.tensors[id].buffer);
  for (const TensorId id : task.outputs) add_root(schedule.tensors[id].buffer);
  add_root(task.workspace);
  return ids;
}

bool share_an_address(const Buffer& a, const Buffer& b) {
  return a.kind == Buffer::Kind::Arena && b.kind == a.kind && a.memory == b.memory && a.offset == b.offset;
}

std::vector<Life> lives_in(const Schedule& schedule) {
  std::vector<Life> lives(schedule.buffers.size());
  for (size_t t = 0; t < schedule.tasks.size(); ++t) {
    const std::set<BufferId> ids = buffers_of(schedule, schedule.tasks[t]);
    for (const BufferId id : ids) {
      const Buffer& buffer = schedule.buffers[id];
      const auto is_overwritten = [&](BufferId other) {
        return other < id && share_an_address(buffer, schedule.buffers[other]);
      };
      // A result that is written in place adds nothing while its input still counts.
      if (lives[id].end == 0) lives[id].first = std::ranges::any_of(ids, is_overwritten) ? t + 1 : t;
      lives[id].end = buffer.kind == Buffer::Kind::Result ? schedule.tasks.size() : t + 1;
    }
  }
  return lives;
}

}  // namespace

int64_t bytes_of(const StepFacts::Array& array) {
  return array.dtype == DType::Undefined ? 0 : element_count(array.shape) * static_cast<int64_t>(size_of(array.dtype));
}

void MemoryMeter::advance(const Program& program, size_t position, const Schedule* reader) {
  std::erase_if(carried_[&program], [&](const auto& entry) {
    const auto is_it = [&](const Buffer& buffer) {
      return buffer.kind == Buffer::Kind::Slot && buffer.slot == entry.first;
    };
    return program.slots[entry.first].last_use < position &&
           (reader == nullptr || std::ranges::none_of(reader->buffers, is_it));
  });
}

std::vector<HeldBytes> MemoryMeter::add_plan(const Program& program, const Schedule& schedule) {
  // First the change at each task, then its running sum.
  std::vector<HeldBytes> held(schedule.tasks.size() + 1);
  held[0] = carried();
  const std::vector<Life> lives = lives_in(schedule);
  for (size_t id = 0; id < lives.size(); ++id) {
    const Buffer& buffer = schedule.buffers[id];
    const auto bytes = static_cast<int64_t>(buffer.bytes);
    add(held[lives[id].first], buffer.memory, bytes);
    add(held[lives[id].end], buffer.memory, -bytes);
    if (buffer.kind == Buffer::Kind::Result) carried_[&program][buffer.slot] = bytes;
  }
  held.pop_back();
  for (size_t t = 1; t < held.size(); ++t)
    held[t] = {held[t - 1].host + held[t].host, held[t - 1].device + held[t].device};
  return held;
}

HeldBytes MemoryMeter::add_step(const Program& program, const Step& step, const StepFacts& facts) {
  for (const Program& body : bodies_of(step)) carried_.erase(&body);
  for (size_t i = 0; i < std::min(step.outputs.size(), facts.outputs.size()); ++i) {
    carried_[&program][step.outputs[i]] = bytes_of(facts.outputs[i]);
  }
  return carried();
}

HeldBytes MemoryMeter::carried() const {
  HeldBytes held;
  for (const auto& [program, values] : carried_) {
    for (const auto& [slot, bytes] : values) add(held, program->slots[slot].memory, bytes);
  }
  return held;
}

}  // namespace tenspeed::diagnose
