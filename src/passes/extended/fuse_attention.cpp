#include <cmath>
#include <limits>

#include "passes/near_miss.h"
#include "passes/pattern.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

struct AttentionPatterns {
  Pattern q;
  Pattern k;
  Pattern v;
  Pattern mask;
  Pattern keep;
  Pattern fill;
  Pattern scaled_q = scaled(q);
  Pattern scaled_k = scaled(k);
  Pattern product = op("MatMul", {scaled_q, scaled_k});
  Pattern scores = scaled(product);
  Pattern filled_where_true = op("Where", {keep, fill, scores});
  Pattern kept = either({scores, op("Where", {keep, scores, fill}), filled_where_true});
  Pattern masked = either({kept, kept + mask});
  Pattern softmax = op("Softmax", {masked});
  Pattern lowest;
  Pattern largest = op("ReduceMax", {masked});
  Pattern without_hidden = op("Where", {op("Equal", {largest, lowest}), 0, softmax});
  Pattern without_nan = op("Where", {op("IsNaN", {softmax}), 0, softmax});
  Pattern attention = op("MatMul", {either({softmax, without_nan, without_hidden}), v});
};

/// Whether a mask is known to make the scores larger, by broadcasting them.
bool enlarges(const Edge* before, const Edge* after) {
  if (!rank_of(before) || !rank_of(after)) return false;
  return !std::ranges::equal(*before->type.dims, *after->type.dims,
                             [](const Dim& a, const Dim& b) { return !differ(a, b); });
}

}  // namespace

/// softmax(where(keep, scale * (q @ k), fill) + mask) @ v, with the scale on any of q, k and their product.
std::optional<Patch> fuse_attention(const Node& root) {
  if (!root.operation.is("MatMul")) return std::nullopt;
  static const AttentionPatterns p;
  const std::optional<Match> matched = match(root, p.attention);
  if (!matched) return std::nullopt;
  const Match& found = *matched;
  for (const Edge* operand : {found[p.q], found[p.k], found[p.v]}) {
    if (!is_float32(operand)) return not_float32(found.nodes, *operand);
    if (rank_of(operand).value_or(2) < 2) return near_miss(found.nodes, "'{}' is a vector", operand->name);
  }
  if (!is_over_last_axis(found.node(p.softmax))) {
    return near_miss(found.nodes, "{} is not known to be over the last axis", found.node(p.softmax));
  }
  if (enlarges(found[p.product], found[p.softmax])) {
    return near_miss(found.nodes, "a mask broadcasts the scores of {} to a larger shape", found.node(p.product));
  }
  const auto scale = static_cast<float>(found.factor(p.scaled_q) * found.factor(p.scaled_k) * found.factor(p.scores));
  if (!std::isnormal(scale)) return std::nullopt;

  Operation attention = fused_operation(fused::kAttention);
  attention.set("scale", scale);
  if (found[p.keep] != nullptr) {
    const std::optional<float> fill = scalar_beside(found[p.fill], found[p.scores]);
    if (!fill)
      return near_miss(found.nodes, "'{}', which fills hidden scores, is not one constant", found[p.fill]->name);
    attention.set("fill", *fill);
    if (found[p.filled_where_true] != nullptr) attention.set("invert_keep", int64_t{1});
  }
  if (found[p.without_nan] != nullptr) attention.set("nan_to_zero", int64_t{1});
  if (found[p.without_hidden] != nullptr) {
    const bool is_lowest = scalar_beside(found[p.lowest], found[p.largest]) == -std::numeric_limits<float>::infinity();
    if (!is_lowest || !reduces_last_axis(found.node(p.largest))) return std::nullopt;
    attention.set("hidden_to_zero", int64_t{1});
  }
  return Patch::fuse(root, found.nodes, attention, {found[p.q], found[p.k], found[p.v], found[p.mask], found[p.keep]});
}

}  // namespace tenspeed::passes
