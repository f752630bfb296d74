#include "diagnose/check/record.h"

#include <algorithm>

#include "diagnose/check/cut.h"
#include "diagnose/check/taps.h"
#include "ops/schema.h"

namespace tenspeed::diagnose {
namespace {

/// Appends the root after those of its ancestors that are reached through `follows`, depth first, and each only once.
void append_with_ancestors(const Node& root, const std::function<bool(const Node&)>& follows,
                           std::unordered_set<const Node*>& seen, NodeList& order) {
  if (!seen.insert(&root).second) return;
  std::vector<std::pair<const Node*, size_t>> path = {{&root, 0}};
  while (!path.empty()) {
    auto& [node, next_input] = path.back();
    if (next_input == node->inputs().size()) {
      order.push_back(node);
      path.pop_back();
      continue;
    }
    const Edge* input = node->input(next_input++);
    const Node* producer = input != nullptr ? input->producer() : nullptr;
    if (producer != nullptr && follows(*producer) && seen.insert(producer).second) path.emplace_back(producer, 0);
  }
}

bool is_output(const Use& use) { return use.node->operation.type.empty(); }

}  // namespace

Record::Record(const Example& example) : example_(example) {
  const Graph& graph = *example.model.graph;
  NodeList order;
  append_with_ancestors(
      *graph.sink(), [](const Node&) { return true; }, needed_, order);
  order.pop_back();
  for (const Node* node : order) {
    classify(*node);
    if (!is_feeder(*node)) backbone_.push_back(node);
  }
  for (size_t i = 0; i < example.inputs.size(); ++i) values_[graph.inputs()[i]] = example.inputs[i];
  const auto keep = [&](const Node& node, Seen /*inputs*/, Seen outputs) {
    for (size_t i = 0; i < outputs.size() && needed_.contains(&node); ++i) {
      if (outputs[i] != nullptr) values_[node.output(i)] = outputs[i]->clone();
    }
  };
  run_watched(example, {.after_node = keep});
}

void Record::classify(const Node& node) {
  const Schema& schema = schema_of(node.operation);
  if (schema.random || !node.subgraphs.empty()) return;
  const auto is_fixed = [&](const Edge* edge) { return edge == nullptr || is_weight(*edge); };
  const auto is_size = [&](const Edge* edge) { return is_fixed(edge) || sizes_.contains(edge); };
  if (std::ranges::all_of(node.inputs(), is_fixed)) {
    weights_.insert(node.outputs().begin(), node.outputs().end());
  } else if (schema.reads_shape_only || std::ranges::all_of(node.inputs(), is_size)) {
    sizes_.insert(node.outputs().begin(), node.outputs().end());
  }
}

bool Record::is_feeder(const Node& node) const {
  for (const Edge* output : node.outputs()) {
    if (output != nullptr && std::ranges::any_of(output->uses(), is_output)) return false;
  }
  return node.operation.type == "DequantizeLinear" || (node.output() != nullptr && is_weight(*node.output()));
}

NodeList Record::with_feeders(std::span<const Node* const> nodes) const {
  NodeList order;
  std::unordered_set<const Node*> seen;
  const auto follows = [&](const Node& node) { return is_feeder(node); };
  for (const Node* node : nodes) append_with_ancestors(*node, follows, seen, order);
  return order;
}

Trial Record::piece(const NodeList& nodes, bool fixes_sizes) const {
  const auto supply = [&](const Edge& edge) {
    const Value& value = value_of(edge);
    const bool is_size = sizes_.contains(&edge) && value.is_tensor() && value.tensor().size() <= kMostTrackedElements;
    return Supply{value, is_size || (is_weight(edge) && value.is_tensor())};
  };
  Cut cut{.nodes = nodes, .supply = supply, .fixes_sizes = fixes_sizes};
  const std::unordered_set<const Node*> inside(nodes.begin(), nodes.end());
  const auto is_inside = [&](const Use& use) { return inside.contains(use.node); };
  const auto is_outside = [&](const Use& use) { return needed_.contains(use.node) && !is_inside(use); };
  Values expected;
  for (const Node* node : nodes) {
    for (const Edge* edge : node->outputs()) {
      if (edge == nullptr || std::ranges::none_of(edge->uses(), is_outside)) continue;
      if (is_feeder(*node) && std::ranges::any_of(edge->uses(), is_inside)) continue;
      cut.outputs.push_back(edge);
      expected.push_back(value_of(*edge));
    }
  }
  return {cut_out(example_.model, cut), std::move(expected)};
}

}  // namespace tenspeed::diagnose
