#include "ops/inference.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// The one axis that a reduction sums over and keeps.
std::optional<size_t> kept_axis(const Node* reduction, size_t rank) {
  if (reduction == nullptr || !reduction->operation.get_bool("keepdims", true)) return std::nullopt;
  const std::span<const int64_t> listed = reduction->operation.get_ints("axes");
  const std::optional<Shape> axes =
      reduction->input(1) != nullptr ? constant_ints(reduction->input(1)) : Shape(listed.begin(), listed.end());
  if (!axes || axes->size() != 1) return std::nullopt;
  return resolve_axis(axes->front(), static_cast<int64_t>(rank));
}

}  // namespace

/// d - log(sum(exp(d))) = LogSoftmax(x), where d = x - max(x). Spelled out, a probability near 1 loses all its digits.
std::optional<Patch> fuse_log_softmax(const Node& root) {
  if (!is_binary(root, "Sub") || root.output() == nullptr) return std::nullopt;
  const Node* shift = producer(root.input(0), "Sub");
  const Node* log = private_producer(root.input(1), "Log");
  const Node* sum = log != nullptr ? private_producer(log->input(0), "ReduceSum") : nullptr;
  const Node* exp = sum != nullptr ? private_producer(sum->input(0), "Exp") : nullptr;
  if (shift == nullptr || exp == nullptr || exp->input(0) != root.input(0)) return std::nullopt;
  Edge* x = shift->input(0);
  const Node* largest = producer(shift->input(1), "ReduceMax");
  const std::optional<size_t> rank = rank_of(x);
  if (largest == nullptr || largest->input(0) != x || !rank || !is_floating(x->type.dtype)) return std::nullopt;
  const std::optional<size_t> axis = kept_axis(sum, *rank);
  if (!axis || axis != kept_axis(largest, *rank)) return std::nullopt;
  // Before opset 13, LogSoftmax takes in all the axes from its own on.
  if (root.operation.opset < 13 && *axis + 1 != *rank) return std::nullopt;
  Operation log_softmax = standard_operation("LogSoftmax", root);
  log_softmax.set("axis", static_cast<int64_t>(*axis));
  return Patch::replace({{log_softmax, {x}}}, {exp, sum, log});
}

}  // namespace tenspeed::passes
