#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "runtime/device.h"
#include "runtime/kernel.h"
#include "tenspeed/report.h"

namespace tenspeed {

/// The shapes that an input may have.
struct ShapeRange {
  std::string input;
  Shape least;
  Shape usual;
  Shape most;
};

/// Something that runs nodes. A session has an instance of each of its providers, which outlives its programs.
class Provider {
 public:
  virtual ~Provider() = default;

  virtual std::string_view name() const = 0;
  /// Null if it works in host memory.
  virtual Device* device() { return nullptr; }

  /// The first provider may rewrite the graph for itself, before and after the passes of level EXTENDED and above. The
  /// result must mean the same to any provider, and is never saved. `before_passes` returns passes to leave out.
  virtual std::vector<std::string> before_passes(Graph& /*graph*/) { return {}; }
  /// This one is called at any level, with `may_fuse` from EXTENDED on.
  virtual void after_passes(Graph& /*graph*/, bool /*may_fuse*/) {}
  /// Called with the graph as it will be compiled.
  virtual void begin_compiling(const Graph& /*graph*/) {}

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

  /// Whether it tunes its kernels in their first run. The session then makes that run while loading, if it knows the
  /// shapes, and is loaded again without this provider if that fails.
  virtual bool builds_engine() const { return false; }
  /// The session refuses feeds outside them.
  virtual std::span<const ShapeRange> shape_ranges() const { return {}; }

  /// Called on the first provider when loading is done.
  virtual void describe(Report& /*report*/) {}
};

}  // namespace tenspeed
