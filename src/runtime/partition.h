#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/provider.h"
#include "tenspeed/report.h"

namespace tenspeed {

/// Who runs a node.
struct Placement {
  size_t provider = 0;
  KernelPtr kernel;  ///< null for control flow, and for a fused node that is inlined
  std::vector<Report::Refusal> refusals;
};

/// Offers the nodes to each provider in turn, and compiles what it claims. The last provider is the CPU's, which takes
/// the rest, and all nodes for which `host_reason` gives a reason.
///
/// With `strict`, it throws rather than go on after a failed compilation, or leave to the CPU a node that was refused.
std::vector<Placement> partition(std::span<Node* const> nodes, std::span<Provider* const> providers, bool strict,
                                 const std::function<std::string_view(const Node&)>& host_reason);

}  // namespace tenspeed
