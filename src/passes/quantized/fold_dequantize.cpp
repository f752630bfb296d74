#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {

/// The quantised constants that no integer kernel takes become floats at load, and not in each run.
std::optional<Patch> fold_dequantize(const Node& root) {
  const auto is_known = [](const Edge* input) { return input == nullptr || input->constant(); };
  if (!root.operation.is("DequantizeLinear") || !std::ranges::all_of(root.inputs(), is_known)) return std::nullopt;
  return evaluated(root);
}

std::optional<Patch> fold_dequantized_scalar(const Node& root) {
  const Edge* x = root.input(0);
  return x != nullptr && x->constant() && x->constant()->size() == 1 ? fold_dequantize(root) : std::nullopt;
}

}  // namespace tenspeed::passes
