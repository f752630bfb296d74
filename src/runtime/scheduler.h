#pragma once

#include "runtime/plan.h"

namespace tenspeed {

/// Walks the steps from `begin` on with the actual shapes, until one needs data that only a run can give. It computes
/// what follows from shapes alone, turns rearrangements into views, chooses strides, and adds a copy wherever a kernel
/// cannot read a tensor as it lies. Fills in the scratch's schedule, and the plan's end, guards, results and known
/// tensors.
void schedule_segment(const Program& program, size_t begin, std::span<const Value> slots, const PlanOptions& options,
                      PlanScratch& scratch, Plan& plan);

}  // namespace tenspeed
