#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {

/// transpose(transpose(x, p), q) = transpose(x, p[q])
std::optional<Patch> merge_transposes(const Node& root) {
  const Node* inner = root.operation.is("Transpose") ? producer(root.input(0), "Transpose") : nullptr;
  if (inner == nullptr || root.output() == nullptr) return std::nullopt;
  const std::optional<std::vector<int64_t>> first = permutation_of(*inner);
  std::optional<std::vector<int64_t>> axes = permutation_of(root);
  if (!first || !axes || first->size() != axes->size()) return std::nullopt;
  for (int64_t& axis : *axes) axis = (*first)[axis];
  Operation transpose = root.operation;
  transpose.set("perm", *axes);
  return Patch::replace({{transpose, {inner->input(0)}}}, private_producer(root.input(0)) ? Nodes{inner} : Nodes{});
}

}  // namespace tenspeed::passes
