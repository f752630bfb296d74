#include <algorithm>

#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// The position among a subgraph's inputs of the node's input `index`, which is a capture.
size_t inner_index(const Node& node, const Graph& subgraph, size_t index) {
  return subgraph.inputs().size() - (node.inputs().size() - index);
}

bool is_needed(const Node& node, size_t index) {
  return !node.input(index)->constant() && std::ranges::any_of(node.subgraphs, [&](const Subgraph& subgraph) {
    return !subgraph.graph->inputs()[inner_index(node, *subgraph.graph, index)]->uses().empty();
  });
}

std::vector<Node*> drop_captures(Graph& graph, Node& node, const std::vector<size_t>& dropped) {
  for (const Subgraph& subgraph : node.subgraphs) {
    Graph& inner = *subgraph.graph;
    const size_t count = inner.inputs().size();
    for (auto index = dropped.rbegin(); index != dropped.rend(); ++index) {
      const size_t position = count - (node.inputs().size() - *index);
      Edge* parameter = inner.inputs()[position];
      if (!parameter->uses().empty()) {
        inner.replace_uses(parameter, inner.add_constant(parameter->name, node.input(*index)->constant()));
      }
      inner.erase_graph_input(position);
    }
  }
  std::vector<Edge*> before = node.inputs();
  size_t kept = dropped.front();
  for (size_t i = kept; i < before.size(); ++i) {
    if (!std::ranges::binary_search(dropped, i)) graph.set_input(&node, kept++, before[i]);
  }
  while (node.inputs().size() > kept) graph.erase_input(&node, node.inputs().size() - 1);
  node.capture_count -= dropped.size();
  collect_garbage(graph, std::move(before));
  return {&node};
}

}  // namespace

/// A capture that became a constant moves into the subgraphs, and one that none of them reads goes.
std::optional<Patch> prune_captures(const Node& root) {
  std::vector<size_t> dropped;
  for (size_t i = root.inputs().size() - root.capture_count; i < root.inputs().size(); ++i) {
    if (!is_needed(root, i)) dropped.push_back(i);
  }
  if (dropped.empty()) return std::nullopt;
  return Patch([dropped](Graph& graph, Node& node) { return drop_captures(graph, node, dropped); });
}

}  // namespace tenspeed::passes
