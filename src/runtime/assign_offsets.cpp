#include <algorithm>
#include <map>
#include <set>

#include "core/address_sanitizer.h"
#include "core/check.h"
#include "core/memory.h"
#include "core/memory_limit.h"
#include "runtime/schedule.h"

namespace tenspeed {
namespace {

/// Best fit over a range that grows as needed.
class RangeAllocator {
 public:
  size_t take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      erase(offset, size);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    size_t offset = end_;
    if (!by_offset_.empty() && by_offset_.rbegin()->first + by_offset_.rbegin()->second == end_) {
      offset = by_offset_.rbegin()->first;
      erase(offset, end_ - offset);
    }
    end_ = block_size(checked_add(static_cast<int64_t>(offset), static_cast<int64_t>(bytes)));
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      erase(after->first, after->second);
    }
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      const auto [start, size] = *--before;
      if (start + size == offset) {
        erase(start, size);
        offset = start;
        bytes += size;
      }
    }
    insert(offset, bytes);
  }

  size_t size() const { return end_; }

 private:
  void insert(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void erase(size_t offset, size_t bytes) {
    by_offset_.erase(offset);
    by_size_.erase({bytes, offset});
  }

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

// A task that reuses memory must wait for its earlier users. On a device, which runs small branches side by side, a
// small buffer therefore rests for a few tasks.
constexpr size_t kRestingTasks = 6;
constexpr size_t kMostRestingBytes = size_t{4} << 20;

class OffsetAssigner {
 public:
  OffsetAssigner(Schedule& schedule, size_t memory_count)
      : schedule_(schedule),
        allocators_(memory_count),
        last_task_(schedule.buffers.size()),
        live_(schedule.buffers.size()) {}

  std::vector<size_t> assign() {
    // A parent is made after its children, so going backwards leaves no chains.
    for (auto buffer = schedule_.buffers.rbegin(); buffer != schedule_.buffers.rend(); ++buffer) {
      if (buffer->parent == kNone || schedule_.buffers[buffer->parent].parent == kNone) continue;
      buffer->offset += schedule_.buffers[buffer->parent].offset;
      buffer->parent = schedule_.buffers[buffer->parent].parent;
    }
    const std::vector<Task>& tasks = schedule_.tasks;
    for (size_t t = 0; t < tasks.size(); ++t) for_each_buffer(tasks[t], [&](BufferId id) { last_task_[id] = t; });
    std::vector<std::pair<size_t, BufferId>> resting;
    size_t rested = 0;
    for (size_t t = 0; t < tasks.size(); ++t) {
      if (tasks[t].kernel->works_in_place()) inherit_an_input(t);
      for_each_buffer(tasks[t], [&](BufferId id) {
        if (!live_[id]) schedule_.buffers[id].offset = allocator(id).take(padded_size(id));
        live_[id] = true;
      });
      for_each_buffer(tasks[t], [&](BufferId id) {
        if (!live_[id] || last_task_[id] != t) return;
        live_[id] = false;
        const bool rests = schedule_.buffers[id].memory != kHost && padded_size(id) <= kMostRestingBytes;
        if (!rests) return give_back(id);
        resting.emplace_back(t, id);
      });
      for (; rested < resting.size() && resting[rested].first + kRestingTasks <= t; ++rested)
        give_back(resting[rested].second);
    }
    std::vector<size_t> sizes;
    sizes.reserve(allocators_.size());
    for (const RangeAllocator& allocator : allocators_) sizes.push_back(allocator.size());
    return sizes;
  }

 private:
  BufferId root_of(BufferId id) const {
    return schedule_.buffers[id].parent == kNone ? id : schedule_.buffers[id].parent;
  }

  RangeAllocator& allocator(BufferId id) { return allocators_[schedule_.buffers[id].memory]; }

  void give_back(BufferId id) { allocator(id).give_back(schedule_.buffers[id].offset, padded_size(id)); }

  size_t padded_size(BufferId id) const {
    constexpr size_t kGap = kAddressSanitizer ? kAlignment : 0;
    return round_up(static_cast<int64_t>(std::max<size_t>(schedule_.buffers[id].bytes, 1)), kAlignment) + kGap;
  }

  /// Visits the outermost arena buffers that the task touches, some perhaps twice.
  template <class Visit>
  void for_each_buffer(const Task& task, const Visit& visit) const {
    const auto visit_root = [&](BufferId id) {
      if (id != kNone && schedule_.buffers[root_of(id)].kind == Buffer::Kind::Arena) visit(root_of(id));
    };
    for (const TensorId id : task.inputs) visit_root(id == kNone ? kNone : schedule_.tensors[id].buffer);
    for (const TensorId id : task.outputs) visit_root(schedule_.tensors[id].buffer);
    visit_root(task.workspace);
  }

  bool is_whole_arena_buffer(TensorId id) const {
    const Buffer& buffer = schedule_.buffers[schedule_.tensors[id].buffer];
    return buffer.kind == Buffer::Kind::Arena && buffer.parent == kNone && schedule_.fills_buffer(id);
  }

  void inherit_an_input(size_t t) {
    const Task& task = schedule_.tasks[t];
    const PlannedTensor& output = schedule_.tensors[task.outputs[0]];
    if (live_[output.buffer] || !is_whole_arena_buffer(task.outputs[0])) return;
    for (const TensorId id : task.inputs) {
      if (id == kNone || schedule_.tensors[id].buffer == kNone) continue;
      const PlannedTensor& input = schedule_.tensors[id];
      if (last_task_[input.buffer] != t || input.operand.dtype != output.operand.dtype) continue;
      if (input.operand.shape != output.operand.shape || !is_whole_arena_buffer(id)) continue;
      if (!same_placement(input.operand.shape, input.operand.strides, output.operand.strides)) continue;
      const auto is_another_view = [&](TensorId other) {
        if (other == kNone || other == id || schedule_.tensors[other].buffer == kNone) return false;
        return root_of(schedule_.tensors[other].buffer) == input.buffer;
      };
      if (std::ranges::any_of(task.inputs, is_another_view)) continue;
      schedule_.buffers[output.buffer].offset = schedule_.buffers[input.buffer].offset;
      live_[output.buffer] = true;
      last_task_[input.buffer] = schedule_.tasks.size();  // the output gives the memory back in its stead
      return;
    }
  }

  Schedule& schedule_;
  std::vector<RangeAllocator> allocators_;
  std::vector<size_t> last_task_;
  std::vector<bool> live_;
};

}  // namespace

std::vector<size_t> assign_offsets(Schedule& schedule, size_t memory_count) {
  return OffsetAssigner(schedule, memory_count).assign();
}

}  // namespace tenspeed
