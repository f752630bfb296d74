#include "graph/graph.h"

#include "core/check.h"

namespace tenspeed {

Graph& Node::subgraph(std::string_view attribute) const {
  for (const Subgraph& subgraph : subgraphs) {
    if (subgraph.attribute == attribute) return *subgraph.graph;
  }
  fail(ErrorCode::InvalidGraph, "attribute '{}' must be a graph", attribute);
}

Graph::Graph() { sink_.previous_ = sink_.next_ = &sink_; }
Graph::~Graph() = default;

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> nodes;
  for (Node* node = sink_.next_; node != &sink_; node = node->next_) nodes.push_back(node);
  return nodes;
}

Edge* Graph::add_edge(std::string name) {
  Edge& edge = edges_.emplace_back();
  edge.name = std::move(name);
  return &edge;
}

Edge* Graph::add_input(std::string name, TypeInfo type) {
  Edge* edge = inputs_.emplace_back(add_edge(std::move(name)));
  edge->type = std::move(type);
  return edge;
}

Edge* Graph::add_constant(std::string name, ConstantPtr constant) {
  Edge* edge = add_edge(std::move(name));
  edge->type = {constant->dtype(), to_dims(constant->shape())};
  edge->constant_ = std::move(constant);
  return edge;
}

Edge* Graph::add_constant(std::string name, Tensor tensor) {
  return add_constant(std::move(name), std::make_shared<const Constant>(std::move(tensor)));
}

Node* Graph::add_node(std::string name, Operation operation, std::span<Edge* const> inputs,
                      std::span<Edge* const> outputs, Node* position) {
  Node& node = nodes_.emplace_back();
  node.name = std::move(name);
  node.operation = std::move(operation);
  for (Edge* input : inputs) append_input(&node, input);
  node.outputs_.assign(outputs.begin(), outputs.end());
  for (Edge* output : outputs) {
    if (output != nullptr) output->producer_ = &node;
  }
  node.next_ = position != nullptr ? position : &sink_;
  node.previous_ = node.next_->previous_;
  node.previous_->next_ = node.next_->previous_ = &node;
  return &node;
}

void Graph::set_input(Node* node, size_t index, Edge* edge) {
  if (Edge* old = node->inputs_[index]) {
    const size_t position = node->use_positions_[index];
    const Use moved = old->uses_[position] = old->uses_.back();
    moved.node->use_positions_[moved.input] = position;
    old->uses_.pop_back();
  }
  node->inputs_[index] = edge;
  if (edge == nullptr) return;
  node->use_positions_[index] = edge->uses_.size();
  edge->uses_.push_back({node, index});
}

void Graph::append_input(Node* node, Edge* edge) {
  node->inputs_.push_back(nullptr);
  node->use_positions_.push_back(0);
  set_input(node, node->inputs_.size() - 1, edge);
}

void Graph::erase_input(Node* node, size_t index) {
  for (size_t i = index; i < node->inputs_.size(); ++i) set_input(node, i, node->input(i + 1));
  node->inputs_.pop_back();
  node->use_positions_.pop_back();
}

void Graph::erase_graph_input(size_t index) { inputs_.erase(inputs_.begin() + static_cast<ptrdiff_t>(index)); }

void Graph::replace_uses(Edge* from, Edge* to) {
  if (from == to) return;
  while (!from->uses_.empty()) set_input(from->uses_.back().node, from->uses_.back().input, to);
}

void Graph::remove_node(Node* node) {
  for (size_t i = 0; i < node->inputs_.size(); ++i) set_input(node, i, nullptr);
  for (Edge* output : node->outputs_) {
    if (output != nullptr && output->producer_ == node) output->producer_ = nullptr;
  }
  node->previous_->next_ = node->next_;
  node->next_->previous_ = node->previous_;
  node->removed_ = true;
  node->operation.attributes.clear();
  node->subgraphs.clear();
  node->body.reset();
}

void Graph::release_if_unused(Edge* edge) {
  if (edge->uses_.empty()) edge->constant_.reset();
}

void Graph::release_unused_constants() {
  for (Edge& edge : edges_) release_if_unused(&edge);
}

}  // namespace tenspeed
