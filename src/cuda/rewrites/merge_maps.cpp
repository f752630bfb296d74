#include <algorithm>

#include "cuda/lowering/expressions.h"
#include "cuda/lowering/recipe.h"
#include "cuda/rewrites/editing.h"
#include "cuda/rewrites/rewrites.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

/// This bounds the work here, and the registers of a kernel.
constexpr size_t kMostNodes = 12;

bool is_cast_of_floats(const Node* node) {
  return node != nullptr && node->operation.is("Cast") && is_float(node->input(0)->type.dtype) &&
         is_float(node->output()->type.dtype);
}

/// Such values are usually computed from shapes, on the host.
bool looks_like_sizes(const Edge* edge) {
  if (!edge->type.dims) return true;
  const Dim size = product(*edge->type.dims);
  return size.is_constant() && size.value() <= kMostTrackedElements;
}

bool can_join(const Node& node, const Claims& claims) {
  const bool is_loop = fused::is(node.operation, fused::kElementwise) || fused::is(node.operation, fused::kActivation);
  if ((!is_loop && !is_mapped(node)) || !claims(node) || looks_like_sizes(node.output())) return false;
  // Bounds and scales do not broadcast, so they must be written into the code.
  const auto is_plain = [](const Node* member, bool has_constants) {
    if (!is_one_of(*member, {"Clip", "DequantizeLinear", "QuantizeLinear"})) return is_mapped(*member);
    return std::all_of(member->inputs().begin() + 1, member->inputs().end(), [&](const Edge* input) {
      return input == nullptr || !has_constants || (input->constant() && input->constant()->size() == 1);
    });
  };
  return node.body ? std::ranges::all_of(node.body->nodes(), [&](const Node* inner) { return is_plain(inner, false); })
                   : is_plain(&node, true);
}

/// Whether `part` is broadcast on its way to `whole`, so that one loop would compute it many times over.
bool is_smaller(const Edge* part, const Edge* whole) {
  const auto long_axes = [](const Edge* edge) {
    return std::ranges::count_if(*edge->type.dims, [](const Dim& dim) { return dim != 1; });
  };
  return long_axes(part) < long_axes(whole);
}

void merge_into(Graph& graph, Node* root, const Claims& claims) {
  // Each comes after all that read it.
  std::vector<Node*> nodes{root};
  const auto is_inside = [&](const Use& use) { return std::ranges::count(nodes, use.node) > 0; };
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Edge* input : nodes[i]->inputs()) {
      Node* node = input != nullptr ? input->producer() : nullptr;
      if (node == nullptr || nodes.size() == kMostNodes || std::ranges::count(nodes, node) > 0) continue;
      if (!std::ranges::all_of(input->uses(), is_inside) || !can_join(*node, claims) ||
          is_smaller(input, root->output()))
        continue;
      nodes.push_back(node);
      if (outer_inputs(nodes).size() >= kMostMapOperands) nodes.pop_back();
    }
  }
  std::ranges::reverse(nodes);
  const std::vector<Edge*> inputs = outer_inputs(nodes);
  if (nodes.size() > 1 && !inputs.empty())
    fuse(graph, nodes, {std::string(fused::kDomain), std::string(fused::kElementwise), 1}, inputs);
}

void take_casts(Graph& graph, Node* norm) {
  std::vector<Node*> nodes{norm};
  std::vector<Edge*> inputs = norm->inputs();
  if (Node* before = private_producer(inputs[0]);
      is_cast_of_floats(before) && before->output()->type.dtype == DType::Float32) {
    nodes.insert(nodes.begin(), before);
    inputs[0] = before->input(0);
  }
  const std::vector<Use>& uses = norm->output()->uses();
  if (uses.size() == 1 && norm->output()->type.dtype == DType::Float32 && is_cast_of_floats(uses[0].node))
    nodes.push_back(uses[0].node);
  if (nodes.size() > 1) fuse(graph, nodes, norm->operation, inputs);
}

}  // namespace

void merge_maps(Graph& graph, const Claims& claims) {
  edit_all(graph, [&](Graph& one) {
    for (Node* node : one.nodes()) {
      if (!node->removed() && fused::is(node->operation, fused::kLayerNorm)) take_casts(one, node);
    }
    const std::vector<Node*> nodes = one.nodes();
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (!(*node)->removed() && can_join(**node, claims)) merge_into(one, *node, claims);
    }
  });
}

}  // namespace tenspeed::cuda
