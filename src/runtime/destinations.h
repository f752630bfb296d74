#pragma once

#include <span>
#include <vector>

#include "runtime/plan.h"

namespace tenspeed {

/// The caller's memory for a program's outputs. A plan computes an output there wherever that cannot change an answer.
class Destinations {
 public:
  explicit Destinations(const Program& program) : program_(program) {}

  bool empty() const { return entries_.empty(); }
  /// The tensor must last until `clear`. `slots` holds the run's inputs.
  void add(SlotId output, const Tensor& tensor, std::span<const Value> slots);
  void clear() { entries_.clear(); }

  /// Notes that other values may share the slot's memory from now on, so that its last reader is unknown.
  void note_shared(SlotId slot);

  /// Sets `memory[buffer]` for each result that the plan can compute in its destination.
  void place_results(const Plan& plan, std::span<std::shared_ptr<void>> memory);

 private:
  struct Entry {
    SlotId output;
    const Tensor* tensor;
    SlotId input = kNoSlot;  // that is the very same tensor
    bool is_usable = true;
  };
  /// The calls that first and last touch a buffer.
  struct Lifetime {
    const Plan::Call* first = nullptr;
    const Plan::Call* last = nullptr;
  };

  void find_lifetimes(const Plan& plan);
  bool may_overwrite(const Plan& plan, SlotId input, BufferId result);

  const Program& program_;
  std::vector<Entry> entries_;
  std::vector<Lifetime> lifetimes_;      // of the current plan's buffers, once they are needed
  std::vector<BufferId> input_buffers_;  // by slot, likewise
};

}  // namespace tenspeed
