// Patch::fuse: the checks that every fusion needs, and the making of a body.

#include <algorithm>
#include <utility>

#include "ops/fused_quantized.h"
#include "passes/near_miss.h"
#include "passes/patch.h"
#include "passes/queries.h"

namespace tenspeed::passes {
namespace {

/// Constants up to this size, such as factors and axes, live in a body. Larger ones are passed to it.
constexpr int64_t kMostEmbeddedElements = 4;

bool is_embedded(const Edge* edge) { return edge->constant() && edge->constant()->size() <= kMostEmbeddedElements; }

/// Whether its shape rule had all that it needs, and threw.
bool is_known_to_fail(const Node& node) {
  const auto has_dims = [](const Edge* edge) { return edge == nullptr || edge->type.dims.has_value(); };
  return !has_dims(node.output()) && std::ranges::all_of(node.inputs(), has_dims);
}

bool is_private_to(const Nodes& nodes, const Node& node) {
  return std::ranges::all_of(node.output()->uses(), [&](const Use& use) { return contains(nodes, use.node); });
}

/// Appends `node` after those of `nodes` that it depends on.
void append_in_order(const Node* node, const Nodes& nodes, Nodes& ordered) {
  if (!contains(nodes, node) || contains(ordered, node)) return;
  for (const Edge* input : node->inputs()) {
    if (input != nullptr) append_in_order(input->producer(), nodes, ordered);
  }
  ordered.push_back(node);
}

/// Copies nodes into a body, inlining the bodies that they have themselves.
class BodyBuilder {
 public:
  BodyBuilder(Graph& body, const std::vector<Edge*>& inputs) : body_(body) {
    for (const Edge* input : inputs) {
      if (input != nullptr) copies_.emplace_back(input, body.add_input(input->name, input->type));
    }
  }

  void add(const Node& node) {
    if (node.body) return add_body_of(node);
    std::vector<Edge*> inputs;
    inputs.reserve(node.inputs().size());
    for (const Edge* input : node.inputs()) inputs.push_back(input != nullptr ? copy_of(input) : nullptr);
    Edge* const output = body_.add_edge(node.output()->name);
    output->type = node.output()->type;
    body_.add_node(node.name, node.operation, inputs, {&output, 1});
    copies_.emplace_back(node.output(), output);
  }

  Edge* copy_of(const Edge* edge) {
    for (const auto& [original, copy] : copies_) {
      if (original == edge) return copy;
    }
    return copies_.emplace_back(edge, body_.add_constant(edge->name, edge->constant())).second;
  }

 private:
  void add_body_of(const Node& node) {
    auto parameter = node.body->inputs().begin();
    for (const Edge* input : node.inputs()) {
      if (input != nullptr) copies_.emplace_back(*parameter++, copy_of(input));
    }
    for (const Node* inner : node.body->nodes()) add(*inner);
    copies_.emplace_back(node.output(), copy_of(node.body->outputs()[0]));
  }

  Graph& body_;
  std::vector<std::pair<const Edge*, Edge*>> copies_;
};

/// A fused node is known by the node that does most of its work.
const std::string& name_for(const Nodes& nodes) {
  const auto is_heavy = [](const Node* node) {
    const Operation& op = node->operation;
    return op.is("Conv") || op.is("MatMul") || op.is("Gemm") || fused::is(op, fused::kConv) ||
           fused::is(op, fused::kMatMul) || op.is("ConvInteger") || op.is("MatMulInteger") ||
           fused::is_integer_product(op);
  };
  const auto heavy = std::ranges::find_if(nodes, is_heavy);
  return (heavy != nodes.end() ? *heavy : nodes.back())->name;
}

}  // namespace

std::optional<Patch> Patch::fuse(const Node& root, Nodes nodes, Operation operation, std::vector<Edge*> inputs) {
  if (!is_float32(root.output()) && !fused::is_bytes(root.output())) {
    return root.output() != nullptr ? not_float32(nodes, *root.output()) : std::nullopt;
  }
  Nodes ordered;
  append_in_order(&root, nodes, ordered);
  for (const Node* node : ordered) {
    if (node->outputs().size() != 1 || is_known_to_fail(*node)) return std::nullopt;
    // Dequantising again costs less than reading the floats.
    if (node != &root && !is_private_to(ordered, *node) && !node->operation.is("DequantizeLinear")) {
      return shared_result(ordered, *node);
    }
    if (contains(inputs, node->output())) return std::nullopt;
    for (Edge* input : node->inputs()) {
      if (input == nullptr || contains(ordered, input->producer()) || contains(inputs, input)) continue;
      if (!input->constant()) return std::nullopt;
      if (!is_embedded(input)) inputs.push_back(input);
    }
  }
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();

  return Patch([nodes = std::move(ordered), operation = std::move(operation), inputs = std::move(inputs)](Graph& graph,
                                                                                                          Node& last) {
    auto body = std::make_unique<Graph>();
    BodyBuilder builder(*body, inputs);
    for (const Node* node : nodes) builder.add(*node);
    body->add_output(builder.copy_of(last.output()));

    std::vector<std::string> sources = take_sources(nodes);
    Node* added = graph.add_node(name_for(nodes), operation, inputs, last.outputs(), &last);
    added->body = std::move(body);
    added->sources = std::move(sources);
    erase(graph, last);
    return std::vector{added};
  });
}

}  // namespace tenspeed::passes
