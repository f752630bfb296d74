#include "quantize/graph_editing.h"

#include "ops/infer_graph.h"
#include "ops/schema.h"
#include "passes/patch.h"

namespace tenspeed::quantize {

int64_t opset_of(const Model& model) {
  constexpr int64_t kUsualOpset = 17;
  const auto found = model.metadata.opsets.find("");
  return found != model.metadata.opsets.end() ? found->second : kUsualOpset;
}

Operation contrib(std::string type, Attributes attributes) {
  return {std::string(kContribDomain), std::move(type), 1, std::move(attributes)};
}

Edge* Inserter::add(const std::string& name, Operation operation, const Edges& inputs) const {
  Edge* output = graph.add_edge(name);
  infer_types(*graph.add_node(name, std::move(operation), inputs, {&output, 1}, position));
  return output;
}

Edge* Inserter::add(const std::string& name, std::string type, const Edges& inputs, Attributes attributes) const {
  return add(name, {"", std::move(type), opset, std::move(attributes)}, inputs);
}

Edge* Inserter::cast(const std::string& name, Edge* value, DType dtype) const {
  return add(name, "Cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

Node& Inserter::replace(Operation operation, const Edges& inputs) const {
  Node* node = graph.add_node(position->name, std::move(operation), inputs, position->outputs(), position);
  passes::erase(graph, *position);
  return *node;
}

Node& Inserter::replace(std::string type, const Edges& inputs, Attributes attributes) const {
  return replace({"", std::move(type), opset, std::move(attributes)}, inputs);
}

void for_each_node(Graph& graph, const std::function<void(Graph&, Node&)>& visit) {
  for (Node* node : graph.nodes()) {
    if (node->removed()) continue;
    for (const Subgraph& subgraph : node->subgraphs) for_each_node(*subgraph.graph, visit);
    visit(graph, *node);
  }
}

void GraphCopier::copy_input(const Edge& edge, TypeInfo type) {
  copies_[&edge] = target_.add_input(edge.name, std::move(type));
}

void GraphCopier::copy_node(const Node& node) {
  Edges inputs;
  Edges outputs;
  for (const Edge* input : node.inputs()) inputs.push_back(copy_of(input));
  for (const Edge* output : node.outputs()) outputs.push_back(copy_of(output));
  Node* copy = target_.add_node(node.name, node.operation, inputs, outputs);
  copy->capture_count = node.capture_count;
  for (const Subgraph& subgraph : node.subgraphs) {
    copy->subgraphs.push_back({subgraph.attribute, std::make_unique<Graph>()});
    GraphCopier(*copy->subgraphs.back().graph).copy_all(*subgraph.graph);
  }
}

void GraphCopier::copy_all(const Graph& graph) {
  for (const Edge* input : graph.inputs()) copy_input(*input, input->type);
  for (const Node* node : graph.nodes()) copy_node(*node);
  for (const Edge* output : graph.outputs()) copy_output(*output);
}

Edge* GraphCopier::copy_of(const Edge* edge) {
  if (edge == nullptr) return nullptr;
  Edge*& copy = copies_[edge];
  if (copy != nullptr) return copy;
  copy = edge->constant() ? target_.add_constant(edge->name, edge->constant()) : target_.add_edge(edge->name);
  copy->type = edge->type;
  return copy;
}

Model copy_model(const Model& model) {
  Model copy{.origin = model.origin,
             .metadata = model.metadata,
             .inputs = model.inputs,
             .defaults = model.defaults,
             .outputs = model.outputs};
  GraphCopier(*copy.graph).copy_all(*model.graph);
  return copy;
}

}  // namespace tenspeed::quantize
