#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "runtime/schedule.h"

namespace tenspeed {

/// What one call of a kernel works on.
struct StepFacts {
  /// Undefined if it is omitted or is no tensor.
  struct Array {
    DType dtype = DType::Undefined;
    Shape shape;
    bool is_constant = false;
  };

  std::vector<Array> inputs;
  std::vector<Array> outputs;
  double flops = 0;
};

using StepFactsPtr = std::shared_ptr<const StepFacts>;

/// One for each task.
std::vector<StepFactsPtr> facts_of(const Schedule& schedule, const Program& program);
/// For a step that has run on its own.
StepFactsPtr facts_of(const Step& step, const Program& program, std::span<const Value* const> inputs,
                      std::span<const Value> outputs);

struct StepEvent {
  using Clock = std::chrono::steady_clock;

  const Step* step = nullptr;
  const Kernel* kernel = nullptr;  ///< null for control flow, which ends after the steps inside it
  StepFactsPtr facts;
  Clock::time_point start;
  Clock::time_point end;
};

class StepObserver {
 public:
  virtual ~StepObserver() = default;
  virtual void observe(const StepEvent& event) = 0;
};

}  // namespace tenspeed
