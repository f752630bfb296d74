#include "cuda/rewrites/editing.h"

#include <algorithm>
#include <unordered_map>

namespace tenspeed::cuda {
namespace {

/// Copies nodes into a body, inlining the bodies that they have themselves.
class BodyWriter {
 public:
  explicit BodyWriter(const std::vector<Edge*>& inputs) {
    for (const Edge* input : inputs) {
      if (input != nullptr) copies_[input] = body_->add_input(input->name, input->type);
    }
  }

  void add(const Node& node) {
    if (node.body) return add_body_of(node);
    std::vector<Edge*> inputs;
    for (const Edge* input : node.inputs()) inputs.push_back(copy_of(input));
    copies_[node.output()] =
        add_before(*body_, nullptr, node.operation, inputs, *node.output(), node.output()->type.dtype);
    copies_[node.output()]->producer()->name = node.name;
  }

  std::unique_ptr<Graph> finish(const Edge* output) {
    body_->add_output(copy_of(output));
    return std::move(body_);
  }

 private:
  Edge* copy_of(const Edge* edge) {
    const auto [entry, is_new] = copies_.try_emplace(edge);
    if (is_new && edge != nullptr) entry->second = body_->add_constant(edge->name, edge->constant());
    return entry->second;
  }

  Edge* as_type_of(Edge* edge, const Edge* wanted) {
    return edge->type.dtype == wanted->type.dtype ? edge : add_cast(*body_, nullptr, edge, wanted->type.dtype);
  }

  void add_body_of(const Node& node) {
    auto parameter = node.body->inputs().begin();
    for (const Edge* input : node.inputs()) {
      if (input == nullptr) continue;
      Edge* given = (*parameter)->uses().empty() ? nullptr : as_type_of(copy_of(input), *parameter);
      copies_[*parameter++] = given;
    }
    for (const Node* inner : node.body->nodes()) add(*inner);
    Edge* result = as_type_of(copy_of(node.body->outputs()[0]), node.output());
    copies_[node.output()] = result;
  }

  std::unique_ptr<Graph> body_ = std::make_unique<Graph>();
  std::unordered_map<const Edge*, Edge*> copies_;
};

}  // namespace

void edit_all(Graph& graph, const std::function<void(Graph&)>& edit) {
  for (const Node* node : graph.nodes()) {
    for (const Subgraph& subgraph : node->subgraphs) edit_all(*subgraph.graph, edit);
  }
  edit(graph);
  graph.release_unused_constants();
}

Operation cast_operation(DType to) { return {"", "Cast", 13, {{"to", static_cast<int64_t>(to)}}}; }

Edge* add_before(Graph& graph, Node* position, Operation operation, std::vector<Edge*> inputs, const Edge& like,
                 DType dtype) {
  Edge* output = graph.add_edge(like.name);
  output->type = {dtype, like.type.dims};
  std::string name = like.name + "/" + operation.type;
  graph.add_node(std::move(name), std::move(operation), inputs, {&output, 1}, position);
  return output;
}

Node* private_producer(const Edge* edge) {
  Node* node = edge != nullptr && edge->uses().size() == 1 ? edge->producer() : nullptr;
  return node != nullptr && node->outputs().size() == 1 ? node : nullptr;
}

std::unique_ptr<Graph> body_of(std::span<Node* const> nodes, const std::vector<Edge*>& inputs) {
  BodyWriter writer(inputs);
  for (const Node* node : nodes) writer.add(*node);
  return writer.finish(nodes.back()->output());
}

Node* fuse(Graph& graph, std::span<Node* const> nodes, Operation operation, const std::vector<Edge*>& inputs) {
  std::unique_ptr<Graph> body = body_of(nodes, inputs);
  const auto named = std::ranges::find_if(nodes, [](const Node* node) { return !node->operation.is("Cast"); });
  Node* fused = graph.add_node((named != nodes.end() ? *named : nodes[0])->name, std::move(operation), inputs,
                               nodes.back()->outputs(), nodes.back());
  fused->body = std::move(body);
  for (Node* node : nodes) {
    fused->sources.insert(fused->sources.end(), node->sources.begin(), node->sources.end());
    if (node->sources.empty()) fused->sources.push_back(node->name);
    graph.remove_node(node);
  }
  return fused;
}

std::vector<Edge*> outer_inputs(std::span<Node* const> nodes) {
  std::vector<Edge*> inputs;
  for (const Node* node : nodes) {
    for (Edge* input : node->inputs()) {
      if (input == nullptr || std::ranges::count(nodes, input->producer()) + std::ranges::count(inputs, input) > 0)
        continue;
      if (!input->constant() || input->constant()->size() != 1) inputs.push_back(input);
    }
  }
  return inputs;
}

void adapt_body(Node& node) {
  Node* const only = &node;
  node.body = body_of({&only, 1}, node.inputs());
}

}  // namespace tenspeed::cuda
