#include <cmath>

#include "core/convert.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// A larger constant is a weight, and is not read just to see whether it is all ones.
constexpr int64_t kMostScannedElements = 1024;

template <class Predicate>
bool all_elements(const Edge* edge, Predicate predicate) {
  if (edge == nullptr || !edge->constant() || edge->constant()->size() > kMostScannedElements) return false;
  const DType dtype = edge->type.dtype;
  if (!is_floating(dtype) && !is_integer(dtype) && dtype != DType::Bool) return false;
  const Tensor& tensor = edge->constant()->tensor();
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (!predicate(double_at(tensor, i))) return false;
  }
  return true;
}

bool is_zero(double value) { return value == 0; }

/// Whether `x op constant` is `x` for every `x`. For floats, -0 + 0 is 0, so only adding -0 changes nothing.
bool is_neutral(const Node& node, const Edge* constant) {
  if (is_one_of(node, {"Mul", "Div", "And"})) return all_elements(constant, [](double value) { return value == 1; });
  const bool needs_minus = node.operation.is("Add") && is_floating(constant->type.dtype);
  return all_elements(constant, [&](double value) { return value == 0 && std::signbit(value) == needs_minus; });
}

Edge* operand_beside_neutral(const Node& node) {
  if (!is_binary(node, node.operation.type)) return nullptr;
  for (size_t side = is_one_of(node, {"Sub", "Div"}) ? 1 : 0; side < 2; ++side) {
    const Edge* constant = node.input(side);
    Edge* other = node.input(1 - side);
    if (!constant->constant() || constant->type.dtype != other->type.dtype) continue;
    const bool keeps_shape = rank_of(constant) == 0 || same_dims(other, node.output());
    if (keeps_shape && is_neutral(node, constant)) return other;
  }
  return nullptr;
}

bool is_inference_dropout(const Node& node) {
  const Edge* mask = node.output(1);
  if (mask != nullptr && !mask->uses().empty()) return false;
  if (node.operation.opset < 7) return node.operation.get_bool("is_test");
  return node.input(2) == nullptr || all_elements(node.input(2), is_zero);
}

bool is_cast_to_same_type(const Node& node) {
  const DType dtype = node.input(0)->type.dtype;
  if (dtype == DType::Undefined || dtype != node.output()->type.dtype) return false;
  return !is_floating(dtype) || bit_width(dtype) > 8;  // a cast to an 8-bit float saturates infinities
}

bool returns_first_input(const Node& node) {
  const Operation& op = node.operation;
  if (op.is("Identity")) return true;
  if (op.is("Dropout")) return is_inference_dropout(node);
  if (is_one_of(node, {"Cast", "CastLike"})) return is_cast_to_same_type(node);
  if (op.is("Transpose")) {
    const std::optional<std::vector<int64_t>> axes = permutation_of(node);
    return axes && std::ranges::is_sorted(*axes);
  }
  if (node.outputs().size() != 1 || !same_dims(node.input(0), node.output())) return false;
  if (is_one_of(node, {"Concat", "Sum", "Mean", "Min", "Max"})) return node.inputs().size() == 1;
  if (op.is("Slice")) {
    return node.input(4) == nullptr || all_elements(node.input(4), [](double step) { return step > 0; });
  }
  if (op.is("Pad")) return all_elements(node.input(1), is_zero);
  return is_one_of(node, {"Reshape", "Flatten", "Squeeze", "Expand", "Tile", "Split"});
}

}  // namespace

std::optional<Patch> remove_redundant_node(const Node& root) {
  if (root.input(0) == nullptr || root.output() == nullptr) return std::nullopt;
  if (is_one_of(root, {"Add", "Sub", "Mul", "Div", "And", "Or"})) {
    if (Edge* operand = operand_beside_neutral(root)) return Patch::forward({operand});
  } else if (returns_first_input(root)) {
    return Patch::forward({root.input(0)});
  }
  return std::nullopt;
}

}  // namespace tenspeed::passes
