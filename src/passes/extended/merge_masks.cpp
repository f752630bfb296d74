#include "passes/pattern.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {

/// softmax((q @ k + a) + b) = softmax(q @ k + (a + b)), since Attention takes one mask. T5 adds a position bias first.
std::optional<Patch> merge_masks(const Node& root) {
  if (!root.operation.is("Softmax") || !is_float32(root.output())) return std::nullopt;
  static const Pattern first;
  static const Pattern second;
  static const Pattern product = op("MatMul", {});
  static const Pattern scores = scaled(product);
  static const Pattern once = scores + first;
  static const Pattern twice = once + second;
  static const Pattern softmax = op("Softmax", {twice});
  const std::optional<Match> found = match(root, softmax);
  if (!found || !private_producer((*found)[once]) || !private_producer((*found)[twice])) return std::nullopt;
  // Where a mask is a product too, the result would match again with its operands swapped.
  if (found->node(twice).input(0) != (*found)[once]) return std::nullopt;
  // A classifier's bias belongs to its product.
  if (found->node(product).input(1)->constant()) return std::nullopt;
  const Operation add = standard_operation("Add", root);
  return Patch::replace({{add, {(*found)[first], (*found)[second]}},
                         {add, {(*found)[scores], StepResult{0}}},
                         {root.operation, {StepResult{1}}}},
                        {&found->node(once), &found->node(twice)});
}

}  // namespace tenspeed::passes
