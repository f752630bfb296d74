#include <unordered_map>

#include "passes/extended/linear.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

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

std::optional<Host> host_of(const Edge* edge) {
  const Node* node = private_producer(edge);
  if (node == nullptr || !is_float32(edge)) return std::nullopt;
  const Operation& op = node->operation;
  if (op.is("Conv") || fused::is(op, fused::kConv) || fused::is(op, fused::kMatMul)) {
    Host host{node->body ? op : fused_operation(fused::kConv), node->inputs(), {node}};
    host.operation.attributes = op.attributes;
    host.inputs.resize(fused::kResidualInput + 1);
    return host;
  }
  const std::optional<Linear> linear = linear_of(*node);
  if (!linear) return std::nullopt;
  return Host{linear->operation(), {linear->x, linear->weights, linear->bias, nullptr}, linear->nodes};
}

/// The kernel checks the shapes when it plans. This only leaves out what is a broadcast, or looks like one.
bool may_be_residual(const Edge* residual, const Edge* result) {
  if (!is_float32(residual) || rank_of(residual) == 0) return false;
  if (!rank_of(residual) || !rank_of(result)) return !residual->constant();
  return std::ranges::equal(*residual->type.dims, *result->type.dims,
                            [](const Dim& a, const Dim& b) { return !differ(a, b) && (a == 1) == (b == 1); });
}

std::optional<Patch> fuse_activation(const Node& root, const Activation& activation) {
  std::optional<Host> host = host_of(root.input(0));
  if (!host || host->has_activation()) return std::nullopt;
  fused::set_activation(host->operation, activation);
  return host->fuse_with(root);
}

std::optional<Patch> fuse_residual(const Node& root, size_t side) {
  std::optional<Host> host = host_of(root.input(side));
  Edge* residual = root.input(1 - side);
  if (!host || host->residual() != nullptr || !may_be_residual(residual, root.input(side))) return std::nullopt;
  host->residual() = residual;
  if (host->has_activation()) host->operation.set(fused::kResidualLast, int64_t{1});
  return host->fuse_with(root);
}

class EpilogueFuser {
 public:
  std::optional<Patch> operator()(const Node& root) {
    positions_.emplace(&root, positions_.size());
    if (const std::optional<Activation> activation = fused::activation_of(root)) {
      return fuse_activation(root, *activation);
    }
    if (!is_binary(root, "Add") && !is_binary(root, "Sum")) return std::nullopt;
    // The later side takes the sum: it need not move past the other, so its input dies no later than before.
    const size_t later = position_of(root.input(1)) > position_of(root.input(0)) ? 1 : 0;
    std::optional<Patch> patch = fuse_residual(root, later);
    return patch ? std::move(patch) : fuse_residual(root, 1 - later);
  }

 private:
  size_t position_of(const Edge* edge) const {
    const auto found = positions_.find(edge->producer());
    return found != positions_.end() ? found->second : 0;
  }

  std::unordered_map<const Node*, size_t> positions_;
};

}  // namespace

/// A convolution or a matrix product takes one residual and one activation, in either order.
Rewrite fuse_epilogue() { return EpilogueFuser(); }

}  // namespace tenspeed::passes
