#include "passes/extended/linear.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

std::optional<Patch> fuse(const Node& root, const Linear& linear) {
  return Patch::fuse(root, linear.nodes, linear.operation(), {linear.x, linear.weights, linear.bias, nullptr});
}

std::optional<Patch> fuse_bias(const Node& add) {
  for (size_t side = 0; side < 2; ++side) {
    const Node* product = private_producer(add.input(side));
    std::optional<Linear> linear = product != nullptr ? linear_of(*product) : std::nullopt;
    Edge* bias = add.input(1 - side);
    if (!linear || linear->bias != nullptr || !is_row_beside(bias, linear->columns(), product->output())) continue;
    linear->bias = bias;
    linear->nodes.push_back(&add);
    return fuse(add, *linear);
  }
  return std::nullopt;
}

}  // namespace

/// A product with constant weights takes its bias, and the Cast and the Transpose of its weights.
std::optional<Patch> fuse_matmul(const Node& root) {
  if (is_binary(root, "Add")) return fuse_bias(root);
  const std::optional<Linear> linear = root.body ? std::nullopt : linear_of(root);
  if (!linear || (root.operation.is("MatMul") && linear->nodes.size() == 1)) return std::nullopt;
  return fuse(root, *linear);
}

}  // namespace tenspeed::passes
