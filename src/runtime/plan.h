#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/schedule.h"

namespace tenspeed {

struct PlanOptions {
  std::vector<Memory> memories;
  int threads = 1;
  /// Whether tensors may stay channels-last, transposed or sliced between steps. If not, each step's result is dense.
  bool free_layout = true;
};

/// How to run a segment of a program, the steps from one on that can be planned together, for one set of shapes.
struct Plan {
  /// A slot from before the segment, and what the plan relies on it to be.
  struct Guard {
    SlotId slot;
    DType dtype;
    Shape shape;
    const Tensor* elements = nullptr;  ///< null if any will do
  };
  struct Address {
    BufferId buffer = kNone;
    int64_t offset = 0;  ///< in bytes
  };
  struct Call {
    const Step* step;
    const Kernel* kernel;
    MemoryId memory;
    std::function<void(const Frame&)> run;
    /// Its inputs, outputs and workspace are consecutive in `addresses`.
    size_t first_input;
    size_t first_output;
    size_t workspace;
    bool can_be_replayed;
  };
  /// A value that later steps or the caller need. It is dense.
  struct Result {
    SlotId slot;
    DType dtype;
    Shape shape;
    BufferId buffer;
    const Value* known;  ///< instead of the buffer, if it was computed when planning
  };

  bool fits(std::span<const Value> slots) const;

  size_t end = 0;  ///< the step after the segment
  std::vector<Guard> guards;
  std::vector<Buffer> buffers;
  std::vector<size_t> arena_bytes;  ///< for each memory
  std::vector<Address> addresses;
  std::vector<Call> calls;
  std::vector<Result> results;
  std::deque<Value> known;  ///< the tensors that were computed when planning
};

/// The planner's working memory. It is kept from plan to plan, since a decoder needs a new one for each token.
struct PlanScratch {
  Schedule schedule;
  std::vector<TensorId> tensor_of_slot;  ///< kNone for all but `seen_slots`
  std::vector<SlotId> seen_slots;
};

/// Plans as many steps as possible from `begin` on, given the values that the slots hold there. Returns null if the
/// first step cannot be planned.
std::unique_ptr<Plan> make_plan(const Program& program, size_t begin, std::span<const Value> slots,
                                const PlanOptions& options, PlanScratch& scratch);

}  // namespace tenspeed
