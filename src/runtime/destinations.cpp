#include "runtime/destinations.h"

#include <algorithm>

namespace tenspeed {
namespace {

uintptr_t address_of(const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.raw()); }

bool overlap(const Tensor& a, const Tensor& b) {
  const Tensor& lower = address_of(a) <= address_of(b) ? a : b;
  const Tensor& upper = &lower == &a ? b : a;
  return upper.size() > 0 && address_of(upper) - address_of(lower) < lower.byte_size();
}

bool overlap(const Value& value, const Tensor& tensor) {
  switch (value.kind()) {
    case ValueKind::Tensor:
      return overlap(value.tensor(), tensor);
    case ValueKind::Sequence:
      return std::ranges::any_of(value.items(), [&](const Value& item) { return overlap(item, tensor); });
    case ValueKind::Map:
      return overlap(value.map_keys(), tensor) || overlap(value.map_values(), tensor);
    case ValueKind::None:
      break;
  }
  return false;
}

bool is_same_tensor(const Value& value, const Tensor& tensor) {
  return value.is_tensor() && value.tensor().raw() == tensor.raw() && value.dtype() == tensor.dtype() &&
         value.tensor().shape() == tensor.shape();
}

/// Whether the call's kernel can make the one buffer out of the other, and reads that in no other role.
bool updates(const Plan& plan, const Plan::Call& call, BufferId input, BufferId result) {
  const std::span addresses(plan.addresses);
  const auto inputs = addresses.subspan(call.first_input, call.first_output - call.first_input);
  const auto outputs = addresses.subspan(call.first_output, call.workspace - call.first_output);
  const auto output = std::ranges::find(outputs, result, &Plan::Address::buffer);
  if (output == outputs.end() || plan.buffers[input].has_views) return false;
  const std::optional<size_t> updated = call.kernel->updated_input(output - outputs.begin());
  return updated && *updated < inputs.size() && inputs[*updated].buffer == input &&
         std::ranges::count(inputs, input, &Plan::Address::buffer) == 1;
}

}  // namespace

void Destinations::add(SlotId output, const Tensor& tensor, std::span<const Value> slots) {
  Entry entry{output, &tensor};
  entry.is_usable = address_of(tensor) % std::min(size_of(tensor.dtype()), sizeof(double)) == 0;
  const auto compare_with = [&](SlotId input) {
    if (!overlap(slots[input], tensor)) return;
    entry.is_usable &= entry.input == kNoSlot && is_same_tensor(slots[input], tensor);
    entry.input = input;
  };
  if (program_.slots[output].memory == kHost) {
    std::ranges::for_each(program_.inputs, compare_with);
  } else {
    std::ranges::for_each(program_.device_inputs, compare_with, &Program::DeviceInput::slot);
  }
  for (Entry& other : entries_) {
    if (overlap(*other.tensor, tensor)) other.is_usable = entry.is_usable = false;
  }
  entries_.push_back(entry);
}

void Destinations::note_shared(SlotId slot) {
  for (Entry& entry : entries_) entry.is_usable &= entry.input != slot;
}

void Destinations::place_results(const Plan& plan, std::span<std::shared_ptr<void>> memory) {
  lifetimes_.clear();
  for (const Plan::Result& result : plan.results) {
    const auto entry = std::ranges::find(entries_, result.slot, &Entry::output);
    if (entry == entries_.end() || !entry->is_usable || result.known != nullptr) continue;
    if (entry->tensor->dtype() != result.dtype || entry->tensor->shape() != result.shape) continue;
    if (entry->input != kNoSlot && !may_overwrite(plan, entry->input, result.buffer)) continue;
    memory[result.buffer] = {std::shared_ptr<void>(), const_cast<void*>(entry->tensor->raw())};
  }
}

void Destinations::find_lifetimes(const Plan& plan) {
  lifetimes_.resize(plan.buffers.size());
  for (const Plan::Call& call : plan.calls) {
    for (size_t i = call.first_input; i < call.workspace; ++i) {
      BufferId id = plan.addresses[i].buffer;
      if (id == kNone) continue;
      if (plan.buffers[id].parent != kNone) id = plan.buffers[id].parent;
      if (lifetimes_[id].first == nullptr) lifetimes_[id].first = &call;
      lifetimes_[id].last = &call;
    }
  }
  const std::vector<Program::DeviceInput>& on_devices = program_.device_inputs;
  input_buffers_.assign((on_devices.empty() ? std::ranges::max(program_.inputs) : on_devices.back().slot) + 1, kNone);
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.kind == Buffer::Kind::Slot && buffer.slot < std::ssize(input_buffers_)) input_buffers_[buffer.slot] = id;
  }
}

bool Destinations::may_overwrite(const Plan& plan, SlotId input, BufferId result) {
  if (program_.slots[input].last_use >= plan.end) return false;
  if (lifetimes_.empty()) find_lifetimes(plan);
  const BufferId buffer = input_buffers_[input];
  const Plan::Call* reader = buffer == kNone ? nullptr : lifetimes_[buffer].last;
  const Plan::Call* writer = lifetimes_[result].first;
  if (reader == nullptr || writer == nullptr) return true;
  // A device may read later than its call was made, and runs calls side by side that seem to share nothing.
  if (reader->memory != kHost && lifetimes_[buffer].first != writer) return false;
  return reader < writer || (reader == writer && updates(plan, *writer, buffer, result));
}

}  // namespace tenspeed
