#include "passes/extended/score_chain.h"

#include <numeric>

#include "passes/queries.h"

namespace tenspeed::passes {
namespace {

/// Enough for CLIP, which reshapes the scores there and back for each of two masks.
constexpr int kMostLinks = 10;

/// Appends the nodes from the product to `edge`, if only masks, scalings and Reshapes lie between.
bool trace_scores(const Edge* edge, int room, Nodes& nodes) {
  const Node* node = room > 0 ? private_producer(edge) : nullptr;
  if (node == nullptr) return false;
  const auto through = [&](const Edge* input) { return trace_scores(input, room - 1, nodes); };
  bool found = node->operation.is("MatMul");
  if (const std::optional<Scaling> scaling = scaling_of(*node)) found = through(scaling->input);
  if (is_binary(*node, "Add")) found = through(node->input(0)) || through(node->input(1));
  if (node->operation.is("Where")) found = through(node->input(1)) || through(node->input(2));
  if (node->operation.is("Reshape")) found = through(node->input(0));
  if (found) nodes.push_back(node);
  return found;
}

/// The Softmax, and the nodes that may set its NaNs to zero.
Nodes trace_probabilities(const Edge* edge) {
  if (const Node* softmax = private_producer(edge, "Softmax")) return {softmax};
  const Node* where = private_producer(edge, "Where");
  const Node* is_nan = where != nullptr ? private_producer(where->input(0), "IsNaN") : nullptr;
  const Node* softmax = is_nan != nullptr ? producer(is_nan->input(0), "Softmax") : nullptr;
  if (softmax == nullptr || where->input(2) != softmax->output() || softmax->output()->uses().size() != 2) return {};
  return {softmax, is_nan, where};
}

/// Whether broadcasting leaves the node's result with the rank of the scores that it reads.
bool keeps_rank(const Node& node, const Node& previous) {
  if (node.operation.is("Reshape")) return rank_of(node.output()).has_value();
  return rank_of(node.output()) && rank_of(node.output()) == rank_of(previous.output());
}

}  // namespace

std::optional<ScoreChain> score_chain_to(const Node& root) {
  if (!root.operation.is("MatMul") || root.operation.opset < Builder::kLeastOpset) return std::nullopt;
  const Nodes probabilities = is_float32(root.output()) ? trace_probabilities(root.input(0)) : Nodes();
  if (probabilities.empty() || !is_over_last_axis(*probabilities[0])) return std::nullopt;
  ScoreChain chain;
  if (!trace_scores(probabilities[0]->input(0), kMostLinks, chain.nodes)) return std::nullopt;
  chain.nodes.insert(chain.nodes.end(), probabilities.begin(), probabilities.end());
  chain.nodes.push_back(&root);
  for (size_t i = 1; i < chain.nodes.size(); ++i) {
    if (!keeps_rank(*chain.nodes[i], *chain.nodes[i - 1])) return std::nullopt;
  }
  const std::optional<size_t> rank = rank_of(root.output());
  for (const Edge* edge : {chain.scores().input(0), chain.scores().input(1), root.input(0), root.input(1)}) {
    if (rank_of(edge) != rank) return std::nullopt;
  }
  return rank >= 3 ? std::optional(chain) : std::nullopt;
}

Edge* before_scalings(Edge* edge, Nodes& nodes) {
  for (int taken = 0; taken < kMostLinks; ++taken) {
    const Node* node = private_producer(edge);
    const std::optional<Scaling> scaling = node != nullptr ? scaling_of(*node) : std::nullopt;
    if (!scaling) break;
    nodes.insert(nodes.begin(), node);
    edge = scaling->input;
  }
  return edge;
}

Edge* with_split_axis(Builder& builder, const ScoreChain& chain, const Nodes& nodes, const AxisSplit& how,
                      std::unordered_map<const Edge*, Edge*> split) {
  const size_t rank = chain.rank();
  const auto split_input = [&](Edge* edge, const Node& reader) {
    if (const auto found = split.find(edge); found != split.end()) return found->second;
    const size_t own_rank = rank_of(edge).value();
    if (rank_of(reader.output()) != rank || own_rank + how.axis < rank) return edge;
    Edge* outer = how.outer != 0 ? builder.ints({how.outer}) : nullptr;
    return builder.split_axis(edge, own_rank + how.axis - rank, outer, builder.ints({how.inner}));
  };
  for (const Node* node : nodes) {
    if (node->operation.is("Reshape")) {
      split[node->output()] = split.at(node->input(0));
      continue;
    }
    Builder::Edges inputs;
    for (Edge* input : node->inputs()) inputs.push_back(split_input(input, *node));
    Operation operation = node->operation;
    if (operation.is("Softmax")) operation.set("axis", int64_t{-1});
    if (operation.is("Transpose")) {
      std::vector<int64_t> axes(rank + 1);
      std::iota(axes.begin(), axes.end(), 0);
      std::swap(axes[rank - 1], axes[rank]);
      operation.set("perm", axes);
    }
    split[node->output()] = builder.copy(*node, operation, inputs)[0];
  }
  return builder.merge_axes(split.at(chain.result().output()), how.axis);
}

}  // namespace tenspeed::passes
