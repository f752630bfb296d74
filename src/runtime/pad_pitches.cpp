#include "core/memory.h"
#include "runtime/schedule.h"

namespace tenspeed {
namespace {

// Rows this far apart fall into the same few sets of the L1 cache, and a tile of them evicts itself.
constexpr int64_t kClashingBytes = 2048;

void pad(PlannedTensor& tensor, size_t dense_axis, Buffer& buffer) {
  Operand& operand = tensor.operand;
  const auto element_size = static_cast<int64_t>(size_of(operand.dtype));
  const int64_t length = operand.shape[dense_axis];
  if (length * element_size % kClashingBytes != 0 || operand.size() <= length) return;
  const int64_t pitch = length + static_cast<int64_t>(kAlignment) / element_size;
  for (size_t axis = 0; axis < operand.rank(); ++axis) {
    if (axis != dense_axis) operand.strides[axis] = operand.strides[axis] / length * pitch;
  }
  buffer.bytes = buffer.bytes / length * pitch;
}

}  // namespace

void pad_pitches(Schedule& schedule) {
  for (const Task& task : schedule.tasks) {
    const TensorId id = task.outputs[0];
    PlannedTensor& tensor = schedule.tensors[id];
    Buffer& buffer = schedule.buffers[tensor.buffer];
    if (buffer.kind != Buffer::Kind::Arena || buffer.has_views || buffer.parent != kNone) continue;
    if (buffer.memory != kHost) continue;
    if (tensor.operand.rank() < 2 || tensor.converted != kNone || task.concat_axis) continue;
    // Only where the writer and every reader take the pitch as it comes.
    if (tensor.relied_on == 1U << static_cast<int>(Layout::Rows)) pad(tensor, tensor.operand.rank() - 1, buffer);
    if (tensor.relied_on == 1U << static_cast<int>(Layout::ChannelsLast)) pad(tensor, 1, buffer);
  }
}

}  // namespace tenspeed
