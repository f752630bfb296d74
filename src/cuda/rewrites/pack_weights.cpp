#include <algorithm>
#include <map>
#include <numeric>

#include "cuda/rewrites/editing.h"
#include "cuda/rewrites/rewrites.h"
#include "ops/evaluate.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

using Order = std::vector<int64_t>;

/// The order in which to store the axes of the node's weights.
Order best_order(const Node& node, const Shape& weights) {
  const Operation& op = node.operation;
  Order order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  if (!op.is("Conv") && !op.is("ConvTranspose") && !fused::is(op, fused::kConv)) {
    return order.size() == 2 && !op.get_bool("transB") ? Order{1, 0} : order;
  }
  // A depthwise kernel takes neighbouring channels at once.
  const bool sums_over_first = op.is("ConvTranspose") || (weights[1] == 1 && op.get_int("group", 1) == weights[0]);
  const auto depth = order.begin() + (sums_over_first ? 0 : 1);
  std::rotate(depth, depth + 1, order.end());
  return order;
}

Operation transpose(const Order& order) { return {"", "Transpose", 13, {{"perm", order}}}; }

bool moves_anything(const Order& order, const Shape& shape) {
  Order long_axes = order;
  std::erase_if(long_axes, [&](int64_t axis) { return shape[axis] == 1; });
  return !std::ranges::is_sorted(long_axes);
}

}  // namespace

void pack_weights(Graph& graph, const Claims& claims) {
  // The weak pointer tells whether the address still means the same weights.
  std::map<std::pair<const Constant*, Order>, std::pair<std::weak_ptr<const Constant>, ConstantPtr>> packed;
  edit_all(graph, [&](Graph& one) {
    for (Node* node : one.nodes()) {
      Edge* weights = is_product(*node) ? node->input(1) : nullptr;
      if (weights == nullptr || !weights->constant() || weights->constant()->size() <= kMostTrackedElements ||
          !claims(*node))
        continue;
      const ConstantPtr constant = weights->constant();
      const Order order = best_order(*node, constant->shape());
      if (!moves_anything(order, constant->shape())) continue;
      auto& [original, result] = packed[{constant.get(), order}];
      if (original.expired()) {
        original = constant;
        result = std::make_shared<const Constant>(evaluate(transpose(order), {constant->tensor()}));
      }
      Order inverse(order.size());
      for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
      one.set_input(node, 1,
                    add_before(one, node, transpose(inverse), {one.add_constant(weights->name, result)}, *weights,
                               constant->dtype()));
      Graph::release_if_unused(weights);
    }
  });
}

}  // namespace tenspeed::cuda
