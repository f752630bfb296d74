#include "runtime/definition.h"

#include <unordered_map>

#include "ops/infer_graph.h"

namespace tenspeed {

Definition definition_of(const Node& node) {
  Definition definition;
  Graph* graph = definition.graph.get();
  std::unordered_map<const Edge*, Edge*> copies{{nullptr, nullptr}};
  const auto copy_of = [&](const Edge* edge) {
    const auto [entry, is_new] = copies.try_emplace(edge);
    if (is_new) {
      entry->second =
          edge->constant() ? graph->add_constant(edge->name, edge->constant()) : graph->add_edge(edge->name);
    }
    return entry->second;
  };
  const auto copy_node = [&](const Node& original) {
    std::vector<Edge*> inputs;
    std::vector<Edge*> outputs;
    for (const Edge* input : original.inputs()) inputs.push_back(copy_of(input));
    for (const Edge* output : original.outputs()) outputs.push_back(copy_of(output));
    infer_types(*graph->add_node(original.name, original.operation, inputs, outputs));
  };
  size_t position = 0;
  for (const Edge* input : node.inputs()) {
    if (!copies.contains(input) && !input->constant()) copies[input] = graph->add_input(input->name, input->type);
    definition.inputs.push_back(copy_of(input));
    if (input != nullptr && node.body) copies[node.body->inputs().at(position++)] = definition.inputs.back();
  }
  if (node.body) {
    for (const Node* member : node.body->nodes()) copy_node(*member);
  } else {
    copy_node(node);
  }
  for (const Edge* output : node.body ? node.body->outputs() : node.outputs()) {
    if (output != nullptr) graph->add_output(copy_of(output));
  }
  return definition;
}

}  // namespace tenspeed
