#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "runtime/device.h"
#include "runtime/kernel.h"

namespace tenspeed {

/// Something that runs nodes. A session has an instance of each of its providers, which outlives its programs.
class Provider {
 public:
  virtual ~Provider() = default;

  virtual std::string_view name() const = 0;
  /// Null if it works in host memory.
  virtual Device* device() { return nullptr; }

  /// Nothing if the provider claims the node, else why not. A fused node that it refuses is still its own, inlined, if
  /// it claims every node of the body. Control flow and shape arithmetic are never offered.
  virtual std::optional<std::string> refuse(const Node& node) const = 0;

  /// A kernel for each node of a run of consecutive claimed nodes; null for a fused node that is to be inlined.
  /// If it throws, they all go to the later providers.
  virtual std::vector<KernelPtr> compile(std::span<const Node* const> partition) = 0;

  /// A kernel that copies between any strides. Without one, the provider's tensors are all dense.
  virtual KernelPtr strided_copy() { return nullptr; }

  /// Called when all programs are compiled: what only compiling needed can go.
  virtual void finish_compiling() {}
};

}  // namespace tenspeed
