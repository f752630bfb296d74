#pragma once

#include "passes/patch.h"
#include "passes/queries.h"

namespace tenspeed::passes {

/// A convolution or a matrix product as a fused node, whether or not it is one yet.
struct Host {
  Operation operation;
  std::vector<Edge*> inputs;
  Nodes nodes;

  bool has_activation() const { return fused::get_activation(operation).kind != Activation::Kind::None; }
  Edge*& residual() { return inputs[fused::kResidualInput]; }

  std::optional<Patch> fuse_with(const Node& root) {
    nodes.push_back(&root);
    return Patch::fuse(root, nodes, operation, inputs);
  }
};

/// The one that makes a float32 edge for a single use.
std::optional<Host> host_of(const Edge* edge);
/// The same for a fused integer product, whose result may be bytes.
std::optional<Host> integer_host_of(const Edge* edge);

/// The kernel checks the shapes when it plans. This only leaves out what is a broadcast, or looks like one.
bool may_be_residual(const Edge* residual, const Edge* result);

}  // namespace tenspeed::passes
