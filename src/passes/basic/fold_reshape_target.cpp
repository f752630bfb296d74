#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {

/// Writes a computed target with constants: 0 for a size that the input has in the same place, and -1 for one other.
std::optional<Patch> fold_reshape_target(const Node& root) {
  if (!root.operation.is("Reshape") || root.input(1) == nullptr || root.input(1)->constant()) return std::nullopt;
  const std::optional<Dims>& wanted = root.input(1)->type.contents;
  if (!wanted || !rank_of(root.input(0)) || rank_of(root.output()) != wanted->size()) return std::nullopt;
  const Dims& from = *root.input(0)->type.dims;
  Dims to = *root.output()->type.dims;

  const bool allows_zero = root.operation.get_bool("allowzero");
  std::vector<int64_t> target;
  bool others_may_be_zero = false;
  bool adds_wildcard = false;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const Dim& size = (*wanted)[axis];
    const bool copies =
        size == 0 ? !allows_zero : size == -1 && allows_zero && axis < from.size() && to[axis] == from[axis];
    if (size.is_constant() && size.value() > 0) {
      target.push_back(size.value());
    } else if (axis < from.size() && (copies || size == from[axis])) {
      target.push_back(0);
      others_may_be_zero |= !differ(from[axis], 0);
    } else if (size == -1 && to[axis].is_constant() && to[axis].value() > 0) {
      target.push_back(to[axis].value());
    } else if (size == 0 || contains(target, -1)) {
      return std::nullopt;
    } else {
      target.push_back(-1);
      adds_wildcard = size != -1;
      to[axis] = size;
    }
  }
  // Beside a zero, -1 could be any size. And a target that does not fit the input must still fail.
  if (adds_wildcard && (others_may_be_zero || product(from) != product(to))) return std::nullopt;
  // Only allowzero lets empty axes cancel, and the new node cannot have it.
  if (allows_zero && others_may_be_zero && contains(target, -1)) return std::nullopt;
  const Tensor constant = Tensor::of<int64_t>({static_cast<int64_t>(target.size())}, target);
  return Patch::replace({{standard_operation("Reshape", root), {root.input(0), constant}}});
}

}  // namespace tenspeed::passes
