#include "quantize/pre_process.h"

#include "core/check.h"
#include "passes/optimize.h"
#include "passes/queries.h"
#include "passes/rewrites.h"
#include "quantize/graph_editing.h"
#include "quantize/tensor_store.h"

namespace tenspeed::quantize {
namespace {

std::optional<passes::Patch> propose(const passes::Rewrite& rewrite, const Node& node) try {
  return rewrite(node);
} catch (const Error&) {
  return std::nullopt;  // The node is invalid, and fails by name if it runs.
}

/// The optimiser's own sweep would leave every new weight in memory.
void apply_and_store(Graph& graph, Node& node, const passes::Patch& patch, TensorStore& store) {
  const Edges old_inputs = node.inputs();
  for (const Edge* input : old_inputs) {
    if (input != nullptr && input->constant()) input->constant()->done_reading();
  }
  std::vector<Use> places;
  for (const Edge* output : node.outputs()) {
    if (passes::is_used(output)) places.push_back(output->uses()[0]);
  }
  const bool is_conv = node.operation.is("Conv");
  for (Node* conv : patch.apply(graph, node)) {
    if (is_conv) conv->name = node.name;  // Users choose nodes by name.
    places.push_back({conv, 1});
  }
  for (const Use& place : places) {
    Edge* edge = place.node->input(place.input);
    if (edge == nullptr || !edge->constant() || passes::contains(old_inputs, edge)) continue;
    graph.replace_uses(edge, graph.add_constant(edge->name, store.keep(edge->constant()->tensor())));
    Graph::release_if_unused(edge);
  }
}

}  // namespace

void pre_process(Model& model, const Job& job) {
  TensorStore store;
  const auto sweep = [&](const passes::Rewrite& rewrite) {
    for_each_node(*model.graph, [&](Graph& graph, Node& node) {
      if (const std::optional<passes::Patch> patch = propose(rewrite, node))
        apply_and_store(graph, node, *patch, store);
    });
  };
  job.progress("Simplifying", 0, 1);
  sweep([](const Node& node) {
    return node.operation.is("Identity") ? passes::remove_redundant_node(node) : passes::fold_constants(node);
  });
  optimize(model, {.level = OptimizationLevel::Basic});
  sweep(passes::fold_conv_pad);
  sweep(passes::fold_conv_affine);
  job.progress("Simplifying", 1, 1);
}

}  // namespace tenspeed::quantize
