#include "passes/extended/score_chain.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// The Expand to [batch, groups, repeats, tokens, size], if the edge is that with axes 1 and 2 merged.
Edge* repeated_heads(const Edge* edge) {
  const Node* reshape = producer(edge, "Reshape");
  const Node* expand = reshape != nullptr ? producer(reshape->input(0), "Expand") : nullptr;
  if (expand == nullptr || rank_of(expand->output()) != 5 || rank_of(edge) != 4) return nullptr;
  const Dims& from = *expand->output()->type.dims;
  const Dims to = requested_dims(*reshape).value();
  const auto is_count = [](const Dim& dim) { return dim.is_constant() && dim.value() > 0; };
  if (!is_count(from[1]) || !is_count(from[2]) || to[1] != from[1] * from[2]) return nullptr;
  // Where the Expand gives more than its target says, a Reshape that goes by that target fails.
  const Dims target = contents_of(expand->input(1)).value_or(from);
  const auto merges = [&](const Dims& dims) {
    return dims.size() == 5 && dims[0] == to[0] && dims[3] == to[2] && dims[4] == to[3];
  };
  return merges(from) || merges(target) ? expand->output() : nullptr;
}

bool have_same_groups(const Edge* keys, const Edge* values) {
  if (keys == nullptr || values == nullptr) return false;
  return std::equal(keys->type.dims->begin() + 1, keys->type.dims->begin() + 3, values->type.dims->begin() + 1);
}

/// The standard operator shares heads by itself, so it needs only the first copy of each.
std::optional<Patch> without_copies(const Node& attention) {
  constexpr size_t kPastKey = 4;
  if (attention.input(kPastKey) != nullptr || is_used(attention.output(1)) || is_used(attention.output(2)))
    return std::nullopt;
  Edge* keys = repeated_heads(attention.input(1));
  Edge* values = repeated_heads(attention.input(2));
  if (!have_same_groups(keys, values) || !rank_of(attention.output())) return std::nullopt;
  for (const Edge* copies : {keys, values}) {
    const Edge* original = copies->producer()->input(0);
    if (rank_of(original) != 5 || (*original->type.dims)[2] != 1) return std::nullopt;
  }
  return Builder::patch(attention.operation.opset, [=, &attention](Builder& builder) {
    Builder::Edges inputs = attention.inputs();
    Edge* first = builder.constant(Tensor::scalar<int64_t>(0));
    inputs[1] = builder.op("Gather", {keys, first}, {{"axis", int64_t{2}}});
    inputs[2] = builder.op("Gather", {values, first}, {{"axis", int64_t{2}}});
    return builder.copy(attention, attention.operation, inputs);
  });
}

}  // namespace

/// Where heads share their keys and values, exporters copy those for each head. With an axis for the heads of a group,
/// they are broadcast instead.
std::optional<Patch> group_heads(const Node& root) {
  if (root.operation.is("Attention")) return without_copies(root);
  Edge* values = root.operation.is("MatMul") ? repeated_heads(root.input(1)) : nullptr;
  const std::optional<ScoreChain> chain = values != nullptr ? score_chain_to(root) : std::nullopt;
  if (!chain || std::ranges::any_of(chain->nodes, [](const Node* node) { return node->operation.is("Reshape"); })) {
    return std::nullopt;
  }
  Nodes nodes = chain->nodes;
  const Node* transpose = private_producer(before_scalings(chain->scores().input(1), nodes));
  if (transpose == nullptr || !swaps_last_axes(*transpose)) return std::nullopt;
  nodes.insert(nodes.begin(), transpose);
  const Edge* copied_keys = before_scalings(transpose->input(0), nodes);
  Edge* keys = repeated_heads(copied_keys);
  const Dims& dims = *values->type.dims;
  if (!have_same_groups(keys, values)) return std::nullopt;
  before_scalings(chain->scores().input(0), nodes);

  const AxisSplit split{.axis = 1, .outer = dims[1].value(), .inner = dims[2].value()};
  return Builder::patch(root.operation.opset, [=, &root](Builder& builder) -> Builder::Edges {
    return {with_split_axis(builder, *chain, nodes, split, {{copied_keys, keys}, {root.input(1), values}})};
  });
}

}  // namespace tenspeed::passes
