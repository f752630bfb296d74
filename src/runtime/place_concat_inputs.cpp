#include "runtime/schedule.h"

namespace tenspeed {
namespace {

/// Whether a tensor can take these strides: all who use it can follow, and its innermost axis stays innermost, since a
/// transposing write would cost more than the copy it saves.
bool can_restride(const PlannedTensor& tensor, const Strides& strides) {
  const Operand& operand = tensor.operand;
  for (uint32_t layout = 0; layout <= static_cast<uint32_t>(Layout::Any); ++layout) {
    const bool relied_on = (tensor.relied_on >> layout & 1) != 0;
    if (relied_on && !satisfies(static_cast<Layout>(layout), operand.shape, strides)) return false;
  }
  for (size_t axis = 0; axis < operand.rank(); ++axis) {
    if (operand.shape[axis] != 1 && operand.strides[axis] == 1 && strides[axis] != 1) return false;
  }
  return true;
}

void try_to_place(Schedule& schedule, TensorId input_id, const PlannedTensor& output, int64_t offset) {
  PlannedTensor& input = schedule.tensors[input_id];
  Buffer& buffer = schedule.buffers[input.buffer];
  const Strides& strides = output.operand.strides;
  if (buffer.kind != Buffer::Kind::Arena || buffer.parent != kNone || !schedule.fills_buffer(input_id)) return;
  if (!same_placement(input.operand.shape, input.operand.strides, strides)) {
    if (buffer.has_views || !can_restride(input, strides)) return;
    input.operand.strides = strides;
  }
  buffer.parent = output.buffer;
  buffer.offset = static_cast<size_t>(offset) * size_of(input.operand.dtype);
}

}  // namespace

bool Schedule::fills_buffer(TensorId id) const {
  const PlannedTensor& tensor = tensors[id];
  const Operand& operand = tensor.operand;
  return tensor.offset == 0 && operand.size() * size_of(operand.dtype) == buffers[tensor.buffer].bytes &&
         same_placement(operand.shape, operand.strides,
                        packed_strides_like(operand.shape, operand.shape, operand.strides));
}

void place_concat_inputs(Schedule& schedule) {
  // Backwards, so that a concatenation that feeds another has its final strides before its own inputs follow it.
  for (auto task = schedule.tasks.rbegin(); task != schedule.tasks.rend(); ++task) {
    if (!task->concat_axis) continue;
    const PlannedTensor& output = schedule.tensors[task->outputs[0]];
    int64_t start = 0;
    for (const TensorId input : task->inputs) {
      const Operand& operand = schedule.tensors[input].operand;
      if (operand.size() == 0) continue;
      try_to_place(schedule, input, output, start * output.operand.strides[*task->concat_axis]);
      start += operand.shape[*task->concat_axis];
    }
  }
}

}  // namespace tenspeed
