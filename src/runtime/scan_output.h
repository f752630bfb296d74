#pragma once

#include "graph/type_info.h"
#include "runtime/run_resources.h"

namespace tenspeed {

/// The slice of a tensor at one index of an axis, which the slice lacks.
Tensor slice_of(const Tensor& whole, size_t axis, int64_t index, RunResources& resources);

/// Collects a body's output over the turns, and stacks them. What is gathered so far is in `turns`, which starts as
/// none.
class ScanOutput {
 public:
  explicit ScanOutput(const TypeInfo& type, int64_t axis = 0, bool reversed = false);

  static void append(Value& turns, int64_t index, const Tensor& next, RunResources& resources);
  Tensor stack(const Value& turns, int64_t count, RunResources& resources) const;

 private:
  DType dtype_;
  Shape shape_when_empty_;
  int64_t axis_;
  bool reversed_;
};

}  // namespace tenspeed
