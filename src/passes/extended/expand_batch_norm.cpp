#include "passes/extended/affine.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {

/// batch_norm(x) = x * scale + shift, which runs in any layout and in one loop with its activation.
std::optional<Patch> expand_batch_norm(const Node& root) {
  // Mul and Add broadcast as in NumPy from opset 7.
  if (!root.operation.is("BatchNormalization") || root.operation.opset < 7) return std::nullopt;
  Edge* x = root.input(0);
  if (!is_float32(x) || rank_of(x) < 2 || !is_float32(root.output())) return std::nullopt;
  const Dim& channels = (*x->type.dims)[1];
  if (!channels.is_constant()) return std::nullopt;  // one channel would broadcast, where it must fail
  const std::optional<Affine> affine = batch_norm_as_affine(root, channels.value());
  if (!affine || !std::ranges::all_of(affine->scale, is_finite) || !std::ranges::all_of(affine->shift, is_finite)) {
    return std::nullopt;
  }
  Shape shape(x->type.dims->size() - 1, 1);
  shape[0] = channels.value();
  const auto constant = [&](const std::vector<double>& values) {
    return Tensor::of<float>(shape, {values.begin(), values.end()});
  };
  return Patch::replace({{standard_operation("Mul", root), {x, constant(affine->scale)}},
                         {standard_operation("Add", root), {StepResult{0}, constant(affine->shift)}}});
}

}  // namespace tenspeed::passes
