#pragma once

// A node whose meaning comes from outside the engine. It carries its kernel as a hidden attribute, so that two sessions
// may give one name different meanings.

#include <functional>
#include <vector>

#include "ops/schema.h"

namespace tenspeed {

struct CustomKernel {
  std::vector<DType> output_types;     ///< Undefined where only a run tells
  std::function<void(Call&)> compute;  ///< makes its outputs
};

/// Replaces the operation's attributes, which the kernel must have read by now.
void attach_custom_kernel(Operation& operation, CustomKernel kernel);

/// Null unless the operation has a custom kernel.
const Schema* custom_schema(const Operation& operation);

}  // namespace tenspeed
