#include "session/expand_for_ort.h"

#include "passes/builder.h"

namespace tenspeed {
namespace {

using passes::Builder;

/// Each of them is its input times this.
Edge* gate(Builder& builder, const Operation& operation, Edge* x) {
  if (operation.is("HardSwish")) return builder.op("HardSigmoid", {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  if (operation.is("Mish")) return builder.op("Tanh", {builder.op("Softplus", {x})});
  Edge* alpha = builder.cast(builder.number(operation.get_float("alpha", 1)), x->type.dtype);
  return builder.op("Sigmoid", {builder.op("Mul", {x, alpha})});
}

}  // namespace

void expand_for_ort(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->removed()) continue;
    for (const Subgraph& subgraph : node->subgraphs) expand_for_ort(*subgraph.graph);
    const Operation& operation = node->operation;
    if (!operation.is("HardSwish") && !operation.is("Mish") && !operation.is("Swish")) continue;
    Edge* x = node->input(0);
    if (x->type.dtype == DType::Undefined) continue;
    const auto recipe = [&](Builder& builder) {
      return Builder::Edges{builder.op("Mul", {x, gate(builder, operation, x)})};
    };
    Builder::patch(operation.opset, recipe).apply(graph, *node);
  }
}

}  // namespace tenspeed
