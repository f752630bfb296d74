#include "ops/infer_graph.h"
#include "passes/extended/linear.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// A constant with axes could raise the rank of the value before the Reshape.
bool reads_only_scalars(const Graph& body) {
  return std::ranges::all_of(body.nodes(), [](const Node* node) {
    return std::ranges::none_of(node->inputs(),
                                [](const Edge* input) { return input && input->constant() && rank_of(input) > 0; });
  });
}

std::vector<Node*> swap_with_reshape(Graph& graph, Node& activation) {
  const Node& reshape = *activation.input(0)->producer();
  std::vector<Edge*> inputs = activation.inputs();
  inputs[0] = reshape.input(0);
  Edge* const activated = graph.add_edge(activation.name);
  activated->type = inputs[0]->type;
  Node* first = graph.add_node(activation.name, activation.operation, inputs, {&activated, 1}, &activation);
  first->sources = std::move(activation.sources);
  first->body = std::move(activation.body);
  if (first->body) {
    first->body->inputs()[0]->type = activated->type;
    infer_types(*first->body);
  }

  inputs = reshape.inputs();
  inputs[0] = activated;
  Node* second = graph.add_node(reshape.name, reshape.operation, inputs, activation.outputs(), &activation);
  erase(graph, activation);
  return {first, second};
}

}  // namespace

/// f(reshape(y)) = reshape(f(y)), which makes `f` the epilogue of a Gemm whose Reshapes have to stay.
std::optional<Patch> hoist_activation(const Node& root) {
  const Node* reshape = private_producer(root.input(0), "Reshape");
  const Node* product = reshape != nullptr ? private_producer(reshape->input(0)) : nullptr;
  if (product == nullptr || root.output() == nullptr || !linear_of(*product) || !fused::activation_of(root)) {
    return std::nullopt;
  }
  if (root.body && !reads_only_scalars(*root.body)) return std::nullopt;
  return Patch(swap_with_reshape);
}

}  // namespace tenspeed::passes
