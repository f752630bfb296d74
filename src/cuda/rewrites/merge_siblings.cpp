#include <algorithm>
#include <map>
#include <utility>

#include "core/format.h"
#include "cuda/rewrites/editing.h"
#include "cuda/rewrites/rewrites.h"
#include "ops/evaluate.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

bool is_convolution(const Node& node) { return node.operation.is("Conv") || fused::is(node.operation, fused::kConv); }

size_t column_axis(const Node& node) { return is_convolution(node) || node.operation.get_bool("transB") ? 0 : 1; }

std::string text_of(const Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute)) return format("{}", *number);
  if (const auto* real = std::get_if<float>(&attribute)) return format("{}", *real);
  if (const auto* list = std::get_if<std::vector<int64_t>>(&attribute)) return join(*list, ",");
  const auto* text = std::get_if<std::string>(&attribute);
  return text != nullptr ? *text : "";
}

/// Equal for the nodes that can be merged; empty if it can join none.
std::string kind_of(const Node& node, const Claims& claims) {
  if (!is_product(node) || node.operation.is("Gemm") || node.operation.is("ConvTranspose")) return "";
  const Edge* bias = node.input(fused::kBiasInput);
  if (node.inputs().size() > fused::kResidualInput || !node.input(1)->constant() || node.input(0)->constant())
    return "";
  if (node.operation.get_int("group", 1) != 1 || !claims(node) || !node.output()->type.dims) return "";
  Shape weights = node.input(1)->constant()->shape();
  if (!is_convolution(node) && weights.size() != 2) return "";
  const int64_t columns = std::exchange(weights[column_axis(node)], 0);
  // The parts must start at aligned addresses.
  if (columns % 8 != 0 || (bias != nullptr && (!bias->constant() || bias->constant()->shape() != Shape{columns})))
    return "";
  // On its own, it writes straight into the concatenation, and a part would have to be copied there.
  if (std::ranges::any_of(node.output()->uses(), [](const Use& use) { return use.node->operation.is("Concat"); }))
    return "";
  std::string kind = format("{} {} {}", node.operation, weights, bias != nullptr);
  for (const auto& [name, value] : node.operation.attributes) kind += format(" {}={}", name, text_of(value));
  return kind;
}

Edge* concatenated(Graph& graph, const std::vector<Node*>& nodes, size_t input, size_t axis) {
  std::vector<Value> parts;
  parts.reserve(nodes.size());
  std::vector<const Value*> pointers;
  for (const Node* node : nodes) pointers.push_back(&parts.emplace_back(node->input(input)->constant()->tensor()));
  const Operation concat{"", "Concat", 13, {{"axis", static_cast<int64_t>(axis)}}};
  return graph.add_constant(nodes[0]->input(input)->name, evaluate(concat, pointers, 1)[0].tensor());
}

void merge(Graph& graph, const std::vector<Node*>& nodes) {
  Node* first = nodes[0];
  std::vector<Edge*> inputs{first->input(0), concatenated(graph, nodes, 1, column_axis(*first))};
  if (first->input(fused::kBiasInput) != nullptr) inputs.push_back(concatenated(graph, nodes, fused::kBiasInput, 0));
  Edge* whole = add_before(graph, first, first->operation, inputs, *first->output(), first->output()->type.dtype);
  const size_t axis = is_convolution(*first) ? 1 : whole->type.dims->size() - 1;
  (*whole->type.dims)[axis] = inputs[1]->constant()->shape()[column_axis(*first)];
  Node* merged = whole->producer();
  merged->name = first->name;
  // A body is typed anew for the inputs that it gets, so it serves any number of columns.
  merged->body = std::move(first->body);
  std::vector<int64_t> sizes;
  std::vector<Edge*> parts;
  for (const Node* node : nodes) {
    sizes.push_back(node->input(1)->constant()->shape()[column_axis(*node)]);
    parts.push_back(node->output());
    merged->sources.insert(merged->sources.end(), node->sources.begin(), node->sources.end());
    if (node->sources.empty()) merged->sources.push_back(node->name);
  }
  graph.add_node(merged->name + "/Split", {"", "Split", 11, {{"axis", static_cast<int64_t>(axis)}, {"split", sizes}}},
                 {&whole, 1}, parts, first);
  for (Node* node : nodes) {
    Edge* weights = node->input(1);
    graph.remove_node(node);
    Graph::release_if_unused(weights);
  }
}

}  // namespace

void merge_siblings(Graph& graph, const Claims& claims) {
  edit_all(graph, [&](Graph& one) {
    std::map<std::pair<const Edge*, std::string>, size_t> positions;
    std::vector<std::vector<Node*>> families;
    for (Node* node : one.nodes()) {
      const std::string kind = kind_of(*node, claims);
      if (kind.empty()) continue;
      const auto [position, is_new] = positions.try_emplace({node->input(0), kind}, families.size());
      if (is_new) families.emplace_back();
      families[position->second].push_back(node);
    }
    for (const std::vector<Node*>& family : families) {
      if (family.size() > 1) merge(one, family);
    }
  });
}

}  // namespace tenspeed::cuda
