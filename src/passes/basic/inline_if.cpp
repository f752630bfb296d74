#include <unordered_map>

#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

std::vector<Node*> move_branch_out(Graph& graph, Node& node, Graph& branch) {
  std::unordered_map<const Edge*, Edge*> outer{{nullptr, nullptr}};
  for (size_t i = 0; i < node.capture_count; ++i) outer[branch.inputs()[i]] = node.input(1 + i);
  const auto to_outer = [&](std::vector<Edge*> edges) {
    for (Edge*& edge : edges) {
      const auto [entry, is_new] = outer.try_emplace(edge);
      if (is_new) {
        entry->second =
            edge->constant() ? graph.add_constant(edge->name, edge->constant()) : graph.add_edge(edge->name);
      }
      edge = entry->second;
    }
    return edges;
  };

  std::vector<Node*> added;
  for (Node* inner : branch.nodes()) {
    Node* moved = graph.add_node(inner->name, std::move(inner->operation), to_outer(inner->inputs()),
                                 to_outer(inner->outputs()), &node);
    moved->sources = std::move(inner->sources);
    moved->body = std::move(inner->body);
    moved->subgraphs = std::move(inner->subgraphs);
    moved->capture_count = inner->capture_count;
    added.push_back(moved);
  }
  const std::vector<Edge*> results = to_outer(branch.outputs());
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) != nullptr) graph.replace_uses(node.output(i), results[i]);
  }
  erase(graph, node);
  return added;
}

}  // namespace

/// An If with a constant condition is the branch that it takes.
std::optional<Patch> inline_if(const Node& root) {
  if (!root.operation.is("If")) return std::nullopt;
  const ConstantPtr& condition = root.input(0)->constant();
  if (!condition || condition->dtype() != DType::Bool || condition->size() != 1) return std::nullopt;
  Graph& branch = root.subgraph(*condition->tensor().data<bool>() ? "then_branch" : "else_branch");
  if (branch.inputs().size() != root.capture_count || branch.outputs().size() != root.outputs().size()) {
    return std::nullopt;
  }
  return Patch([&branch](Graph& graph, Node& node) { return move_branch_out(graph, node, branch); });
}

}  // namespace tenspeed::passes
