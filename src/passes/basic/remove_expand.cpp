#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Whether broadcasting with `other` does all that broadcasting to `target` would.
bool covers(const Edge* other, const Dims& target) {
  if (rank_of(other) < target.size()) return false;
  const Dims& dims = *other->type.dims;
  return std::equal(target.begin(), target.end(), dims.end() - target.size(),
                    [](const Dim& wanted, const Dim& dim) { return wanted == 1 || wanted == dim; });
}

}  // namespace

/// op(expand(x, shape(y)), y) = op(x, y), for an operator that broadcasts.
std::optional<Patch> remove_expand(const Node& root) {
  const bool is_arithmetic = is_one_of(root, {"Add", "Sub", "Mul", "Div"}) && root.operation.opset >= 7;
  if ((!is_arithmetic && !root.operation.is("Where")) || root.output() == nullptr) return std::nullopt;
  const std::vector<Edge*>& inputs = root.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Node* expand = producer(inputs[i], "Expand");
    const std::optional<Dims> target = expand != nullptr ? contents_of(expand->input(1)) : std::nullopt;
    if (!target || !rank_of(expand->output())) continue;
    const auto does_the_same = [&](const Edge* other) { return other != inputs[i] && covers(other, *target); };
    if (std::ranges::none_of(inputs, does_the_same)) continue;
    Step step{root.operation, {inputs.begin(), inputs.end()}};
    step.inputs[i] = expand->input(0);
    return Patch::replace({step});
  }
  return std::nullopt;
}

}  // namespace tenspeed::passes
