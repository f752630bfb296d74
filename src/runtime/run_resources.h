#pragma once

#include <array>
#include <memory>
#include <vector>

#include "runtime/device.h"
#include "runtime/plan.h"
#include "runtime/step_facts.h"
#include "tenspeed/options.h"

namespace tenspeed {

/// The memory and streams of one run at a time, kept for the next. Nested programs share them, since no two plans run
/// at once.
class RunResources {
 public:
  explicit RunResources(const PlanOptions& plan_options);

  const PlanOptions& plan_options() const { return plan_options_; }
  /// Null for the host.
  Stream* stream(MemoryId memory) { return memory == kHost ? nullptr : device_stream(memory); }
  /// Waits for every device.
  void synchronize() const;

  /// At least that many bytes, whose earlier contents are lost.
  std::byte* arena(MemoryId memory, size_t bytes);

  /// Memory for a value that outlives a plan. It is handed out again once nobody else holds it.
  std::shared_ptr<void> borrow(MemoryId memory, size_t bytes);
  /// The same for a tensor on the host.
  Tensor borrow_tensor(DType dtype, const Shape& shape);
  /// Memory for a value that the caller gets. A large block that the caller has let go serves one of the next two runs,
  /// since fresh pages cost more than filling them does.
  std::shared_ptr<void> allocate_output(MemoryId memory, size_t bytes);
  /// Before each run: forgets the outputs of all but the last two.
  void age_outputs();
  /// Stops tracking a borrowed block.
  void give_away(const std::shared_ptr<const void>& block);

  /// Throws if the run was asked to stop.
  void check_not_terminated() const;

  /// Whether anybody wants the time of each step.
  bool is_observed() const { return observer != nullptr || (run_options != nullptr && run_options->on_step); }

  const RunOptions* run_options = nullptr;
  StepObserver* observer = nullptr;
  PlanScratch plan_scratch;

 private:
  struct Block {
    std::shared_ptr<void> data;
    size_t bytes = 0;
  };
  struct PerMemory {
    std::unique_ptr<Stream> stream;  // outlives the blocks
    Block arena;
    std::vector<Block> lent;  // the least recently used first
  };

  Stream* device_stream(MemoryId memory);
  std::shared_ptr<void> allocate(MemoryId memory, size_t bytes);

  const PlanOptions& plan_options_;
  std::array<std::vector<Block>, 3> outputs_;  // of this run and the two before it
  std::vector<PerMemory> memories_;
};

}  // namespace tenspeed
