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

void fuse_with_product(Graph& graph, Node* sum) {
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
    if (operation.has("activation")) operation.set(fused::kResidualLast, int64_t{1});
    fuse(graph, std::array{product, sum}, std::move(operation), inputs);
    return;
  }
}

}  // namespace

void fuse_residuals(Graph& graph) {
  edit_all(graph, [](Graph& one) {
    for (Node* node : one.nodes()) {
      if (node->operation.is("Add") && node->operation.opset >= 7) fuse_with_product(one, node);
    }
  });
}

}  // namespace tenspeed::cuda
