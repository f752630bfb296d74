#include "passes/extended/score_chain.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// The `c` if the Reshapes take the scores from [n * c, ...] to [n, c, ...] and back, once or more often.
std::optional<int64_t> inner_size(const ScoreChain& chain) {
  const Dims& scores = *chain.scores().output()->type.dims;
  std::optional<int64_t> inner;
  const Node* opening = nullptr;
  for (const Node* node : chain.nodes) {
    if (!node->operation.is("Reshape")) continue;
    const Dims dims = requested_dims(*node).value();
    const size_t batch_axes = opening == nullptr ? 2 : 1;
    if (dims.size() + 1 != scores.size() + batch_axes) return std::nullopt;
    if (!std::equal(scores.begin() + 1, scores.end(), dims.begin() + batch_axes)) return std::nullopt;
    if (opening == nullptr) {
      if (!dims[1].is_constant() || dims[1].value() < 1 || dims[1] != inner.value_or(dims[1].value()))
        return std::nullopt;
      inner = dims[1].value();
      opening = node;
      continue;
    }
    // With as many elements as before, no mask has enlarged the scores.
    const auto is_undone = [&](const Dims& split) { return split[0] * split[1] == dims[0]; };
    if (!is_undone(requested_dims(*opening).value()) && !is_undone(*opening->output()->type.dims)) return std::nullopt;
    opening = nullptr;
  }
  return inner;
}

}  // namespace

/// Swin, and older exports of Bart and CLIP, split the batch axis of the scores just to add a mask. Splitting that of
/// q, k and v instead leaves plain attention.
std::optional<Patch> unflatten_scores(const Node& root) {
  const std::optional<ScoreChain> chain = score_chain_to(root);
  const std::optional<int64_t> inner = chain ? inner_size(*chain) : std::nullopt;
  if (!inner) return std::nullopt;
  Nodes nodes = chain->nodes;
  for (Edge* factor : chain->scores().inputs()) before_scalings(factor, nodes);
  return Builder::patch(root.operation.opset, [=](Builder& builder) -> Builder::Edges {
    return {with_split_axis(builder, *chain, nodes, {.axis = 0, .outer = 0, .inner = *inner})};
  });
}

}  // namespace tenspeed::passes
