#include "ops/fused_quantized.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// A longer chain becomes several nodes. This bounds the work here, and the temporaries of a kernel.
constexpr size_t kMostNodes = 16;

bool can_join(const Node& node) {
  if (!is_float32(node.output()) || !is_float32(node.input(0))) return false;
  if (!fused::is(node.operation, fused::kActivation)) return fused::is_elementwise(node);
  return std::ranges::all_of(node.body->nodes(), [](const Node* inner) { return fused::is_elementwise(*inner); });
}

/// Whether `part` is broadcast on its way to `whole`, so that one loop would compute it many times over.
bool is_smaller(const Edge* part, const Edge* whole) {
  if (!rank_of(part) || !rank_of(whole)) return rank_of(part) == 0;
  const auto long_axes = [](const Edge* edge) {
    return std::ranges::count_if(*edge->type.dims, [](const Dim& dim) { return dim != 1; });
  };
  return long_axes(part) < long_axes(whole);
}

/// Such a short vector is usually computed from shapes, and then once for each plan rather than for each run.
bool looks_like_sizes(const Edge* edge) {
  if (!rank_of(edge) || rank_of(edge) > 1) return false;
  const Dim length = product(*edge->type.dims);
  return length.is_constant() && length.value() <= kMostTrackedElements;
}

Nodes grow_from(const Node& root) {
  Nodes nodes{&root};
  const auto is_inside = [&](const Use& use) { return contains(nodes, use.node); };
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Edge* input : nodes[i]->inputs()) {
      const Node* node = input != nullptr ? input->producer() : nullptr;
      if (node == nullptr || nodes.size() == kMostNodes || contains(nodes, node)) continue;
      if (is_smaller(input, root.output())) continue;
      const bool dequantizes =
          node->operation.is("DequantizeLinear") && fused::quantization_of(*node) && !node->input(0)->constant();
      if (dequantizes || (can_join(*node) && std::ranges::all_of(input->uses(), is_inside))) nodes.push_back(node);
    }
  }
  return nodes;
}

}  // namespace

/// Element-wise nodes that only feed each other run as one loop.
std::optional<Patch> fuse_elementwise(const Node& root) {
  const bool quantizes = root.operation.is("QuantizeLinear") && fused::quantization_of(root);
  if ((!quantizes && !can_join(root)) || looks_like_sizes(root.output())) return std::nullopt;
  const Nodes nodes = grow_from(root);
  std::vector<Edge*> inputs;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    for (Edge* input : (*node)->inputs()) {
      if (input == nullptr || contains(nodes, input->producer()) || contains(inputs, input)) continue;
      if (!input->constant() || input->constant()->size() != 1) inputs.push_back(input);
    }
  }
  if (nodes.size() < 2 || inputs.empty()) return std::nullopt;
  return Patch::fuse(root, nodes, fused_operation(fused::kElementwise), inputs);
}

}  // namespace tenspeed::passes
