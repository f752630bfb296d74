#include <unordered_map>

#include "passes/extended/epilogue_host.h"
#include "passes/extended/linear.h"
#include "passes/near_miss.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Says why there is no host, if a node that could be one makes the edge.
std::nullopt_t no_host(const Edge* edge, const Node& root) {
  const Node* node = edge != nullptr ? edge->producer() : nullptr;
  if (node == nullptr || NearMissWatch::current() == nullptr) return std::nullopt;
  const Operation& op = node->operation;
  if (!op.is("Conv") && !fused::is(op, fused::kConv) && !fused::is(op, fused::kMatMul) && !linear_of(*node)) {
    return std::nullopt;
  }
  const Nodes nodes{node, &root};
  return is_float32(edge) ? shared_result(nodes, *node) : not_float32(nodes, *edge);
}

std::optional<Patch> fuse_activation(const Node& root, const Activation& activation) {
  std::optional<Host> host = host_of(root.input(0));
  if (!host) return no_host(root.input(0), root);
  if (const Node& node = *root.input(0)->producer(); host->has_activation()) {
    return near_miss({&node, &root}, "{} has an activation already", node);
  }
  fused::set_activation(host->operation, activation);
  return host->fuse_with(root);
}

std::optional<Patch> fuse_residual(const Node& root, size_t side) {
  std::optional<Host> host = host_of(root.input(side));
  Edge* residual = root.input(1 - side);
  // A result that is shared is the usual skip connection, and so no near miss.
  if (!host || !is_float32(residual)) return std::nullopt;
  const Node& node = *root.input(side)->producer();
  if (host->residual() != nullptr) return near_miss({&node, &root}, "{} has a residual already", node);
  if (fused::is_half(host->inputs[1])) return near_miss({&node, &root}, "{} has 16-bit weights", node);
  if (!may_be_residual(residual, root.input(side))) {
    return near_miss({&node, &root}, "{} broadcasts, and a residual must have the shape of the result", root);
  }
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
