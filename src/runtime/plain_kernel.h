#pragma once

#include "graph/operation.h"
#include "runtime/kernel.h"

namespace tenspeed {

/// The operator's own plain kernel, on the host.
KernelPtr make_plain_kernel(Operation operation);

}  // namespace tenspeed
