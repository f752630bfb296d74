#include <unordered_map>

#include "passes/extended/epilogue_host.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

std::optional<Patch> fuse_activation(const Node& root, const Activation& activation) {
  std::optional<Host> host = host_of(root.input(0));
  if (!host || host->has_activation()) return std::nullopt;
  fused::set_activation(host->operation, activation);
  return host->fuse_with(root);
}

std::optional<Patch> fuse_residual(const Node& root, size_t side) {
  std::optional<Host> host = host_of(root.input(side));
  Edge* residual = root.input(1 - side);
  if (!host || host->residual() != nullptr || fused::is_half(host->inputs[1])) return std::nullopt;
  if (!is_float32(residual) || !may_be_residual(residual, root.input(side))) return std::nullopt;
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
