#pragma once

#include <span>

#include "runtime/control_flow.h"

namespace tenspeed::diagnose {

/// Whether it moves a value between two memories.
inline bool is_transfer(const Step& step) { return step.schema == nullptr && step.operation.is("Copy"); }

inline std::span<const Program> bodies_of(const Step& step) {
  return step.control_flow ? std::span(step.control_flow->bodies) : std::span<const Program>();
}

}  // namespace tenspeed::diagnose
