#include <algorithm>
#include <array>

#include "cuda/rewrites/editing.h"
#include "cuda/rewrites/rewrites.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

bool may_be_alike(const Edge* x, const Edge* y) {
  if (x->type.dtype != y->type.dtype || !x->type.dims || !y->type.dims) return false;
  return std::ranges::equal(*x->type.dims, *y->type.dims,
                            [](const Dim& a, const Dim& b) { return !differ(a, b) && (a == 1) == (b == 1); });
}

/// What the node applies to the sum of its two inputs, if it is such a node.
std::optional<Activation> activation_after_sum(const Node& node) {
  const auto is_sum = [](const Node& sum) { return sum.operation.is("Add") && sum.operation.opset >= 7; };
  if (is_sum(node)) return Activation();
  if (!fused::is(node.operation, fused::kElementwise) || node.inputs().size() != 2) return std::nullopt;
  const std::vector<Node*> body = node.body->nodes();
  if (body.size() != 2 || !is_sum(*body[0]) || body[1]->input(0) != body[0]->output()) return std::nullopt;
  return std::ranges::is_permutation(body[0]->inputs(), node.body->inputs()) ? fused::activation_of(*body[1])
                                                                             : std::nullopt;
}

void fuse_with_product(Graph& graph, Node* sum, const Activation& activation) {
  for (const size_t side : {0, 1}) {
    Node* product = private_producer(sum->input(side));
    if (product == nullptr || !fused::is(product->operation, fused::kMatMul) ||
        product->inputs().size() > fused::kResidualInput)
      continue;
    if (!fused::is_half(product->input(1)) || !may_be_alike(sum->input(0), sum->input(1))) continue;
    std::vector<Edge*> inputs = product->inputs();
    inputs.resize(fused::kResidualInput);
    inputs.push_back(sum->input(1 - side));
    Operation operation = product->operation;
    if (activation.kind != Activation::Kind::None) {
      if (operation.has("activation")) continue;
      fused::set_activation(operation, activation);
    } else if (operation.has("activation")) {
      operation.set(fused::kResidualLast, int64_t{1});
    }
    fuse(graph, std::array{product, sum}, std::move(operation), inputs);
    return;
  }
}

}  // namespace

void fuse_residuals(Graph& graph) {
  edit_all(graph, [](Graph& one) {
    for (Node* node : one.nodes()) {
      if (const std::optional<Activation> activation = activation_after_sum(*node))
        fuse_with_product(one, node, *activation);
    }
  });
}

}  // namespace tenspeed::cuda
