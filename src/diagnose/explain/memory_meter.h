#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "diagnose/explain/explanation.h"
#include "runtime/step_facts.h"

namespace tenspeed::diagnose {

int64_t bytes_of(const StepFacts::Array& array);

/// Follows the memory that a run holds, from its plans and from the steps that run between them, in their order.
class MemoryMeter {
 public:
  /// Lets go of the program's values that no step from that position on needs, unless `reader` has a view of them.
  void advance(const Program& program, size_t position, const Schedule* reader = nullptr);
  /// Returns what is held during each task.
  std::vector<HeldBytes> add_plan(const Program& program, const Schedule& schedule);
  /// For a step that ran on its own. Returns what was held at its end.
  HeldBytes add_step(const Program& program, const Step& step, const StepFacts& facts);

 private:
  HeldBytes carried() const;

  /// The values that have outlived the plan or step that made them.
  std::unordered_map<const Program*, std::map<SlotId, int64_t>> carried_;
};

}  // namespace tenspeed::diagnose
