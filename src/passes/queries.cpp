#include "passes/queries.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "core/convert.h"

namespace tenspeed::passes {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
  return node.operation.domain.empty() && contains(types, std::string_view(node.operation.type));
}

bool is_binary(const Node& node, std::string_view type) {
  // Before opset 7, broadcasting had other rules.
  return node.operation.is(type) && node.inputs().size() == 2 && node.input(0) != nullptr && node.input(1) != nullptr &&
         !node.operation.has("broadcast");
}

const Node* producer(const Edge* edge, std::string_view type) {
  const Node* node = edge != nullptr ? edge->producer() : nullptr;
  return node != nullptr && node->operation.is(type) ? node : nullptr;
}

const Node* private_producer(const Edge* edge) {
  const Node* node = edge != nullptr && edge->uses().size() == 1 ? edge->producer() : nullptr;
  return node != nullptr && node->outputs().size() == 1 ? node : nullptr;
}

const Node* private_producer(const Edge* edge, std::string_view type) {
  return private_producer(edge) != nullptr ? producer(edge, type) : nullptr;
}

bool is_used(const Edge* edge) { return edge != nullptr && !edge->uses().empty(); }

bool is_float32(const Edge* edge) { return edge != nullptr && edge->type.dtype == DType::Float32; }

bool is_float32_constant(const Edge* edge) { return is_float32(edge) && edge->constant(); }

std::optional<size_t> rank_of(const Edge* edge) {
  if (edge == nullptr || !edge->type.dims) return std::nullopt;
  return edge->type.dims->size();
}

bool same_dims(const Edge* a, const Edge* b) { return rank_of(a) && rank_of(b) && *a->type.dims == *b->type.dims; }

std::optional<Shape> constant_ints(const Edge* edge) {
  if (edge == nullptr || !edge->constant() || !is_integer(edge->type.dtype)) return std::nullopt;
  if (edge->constant()->size() > kMostTrackedElements) return std::nullopt;
  return to_ints(edge->constant()->tensor());
}

std::optional<Dims> contents_of(const Edge* edge) {
  if (const std::optional<Shape> ints = constant_ints(edge)) return to_dims(*ints);
  return edge != nullptr ? edge->type.contents : std::nullopt;
}

std::optional<Dims> requested_dims(const Node& reshape) {
  if (!rank_of(reshape.output())) return std::nullopt;
  std::optional<Dims> dims = reshape.output()->type.dims;
  const Edge* target = reshape.input(1);
  const size_t listed = target != nullptr && target->type.contents ? target->type.contents->size() : 0;
  for (size_t axis = 0; axis < std::min(dims->size(), listed); ++axis) {
    const Dim& size = (*target->type.contents)[axis];
    if (!size.is_constant()) (*dims)[axis] = size;
  }
  return dims;
}

std::optional<float> scalar_beside(const Edge* scalar, const Edge* other) {
  if (!is_float32_constant(scalar) || scalar->constant()->size() != 1) return std::nullopt;
  if (scalar->constant()->shape().size() > rank_of(other).value_or(0)) return std::nullopt;
  float value = 0;
  std::memcpy(&value, scalar->constant()->bytes(), sizeof value);
  return value;
}

bool is_row_beside(const Edge* row, const Dim& columns, const Edge* other) {
  if (!is_float32_constant(row)) return false;
  const Shape& shape = row->constant()->shape();
  return !shape.empty() && shape.size() <= rank_of(other).value_or(1) && columns == shape.back() &&
         row->constant()->size() == shape.back();
}

std::optional<Scaling> scaling_of(const Node& node) {
  const bool divides = is_binary(node, "Div");
  if (!divides && !is_binary(node, "Mul")) return std::nullopt;
  for (size_t side = divides ? 1 : 0; side < 2; ++side) {
    Edge* other = node.input(1 - side);
    const std::optional<float> value = scalar_beside(node.input(side), other);
    if (value && std::isnormal(*value)) return Scaling{other, divides ? 1.0 / *value : *value};
  }
  return std::nullopt;
}

std::optional<std::vector<int64_t>> permutation_of(const Node& transpose) {
  const std::span<const int64_t> given = transpose.operation.get_ints("perm");
  const std::optional<size_t> rank = rank_of(transpose.input(0));
  if (given.empty() && !rank) return std::nullopt;
  std::vector<int64_t> axes(rank.value_or(given.size()));
  std::iota(axes.begin(), axes.end(), 0);
  if (given.empty()) return std::vector(axes.rbegin(), axes.rend());
  std::vector<int64_t> sorted(given.begin(), given.end());
  std::ranges::sort(sorted);
  if (sorted != axes) return std::nullopt;
  return std::vector(given.begin(), given.end());
}

bool swaps_last_axes(const Node& node) {
  if (!node.operation.is("Transpose")) return false;
  std::optional<std::vector<int64_t>> axes = permutation_of(node);
  if (!axes || axes->size() < 2) return false;
  std::swap(axes->back(), (*axes)[axes->size() - 2]);
  return std::ranges::is_sorted(*axes);
}

bool widens_large_matrix(const Node& node) {
  const Edge* matrix = node.input(0);
  return node.operation.is("Cast") && is_float32(node.output()) && fused::is_half(matrix) && matrix->constant() &&
         rank_of(matrix) == 2 && matrix->constant()->size() >= kLeastCompactWeights;
}

bool is_over_last_axis(const Node& softmax) {
  // Before opset 13 it is over all axes from this one on, which is the same for the last.
  const int64_t axis = softmax.operation.get_int("axis", softmax.operation.opset < 13 ? 1 : -1);
  return axis == -1 || (axis >= 0 && rank_of(softmax.input(0)) == static_cast<size_t>(axis) + 1);
}

bool reduces_last_axis(const Node& reduction) {
  const std::span<const int64_t> attribute = reduction.operation.get_ints("axes");
  const std::optional<Shape> axes =
      reduction.input(1) != nullptr ? constant_ints(reduction.input(1)) : Shape(attribute.begin(), attribute.end());
  if (!axes || axes->size() != 1 || !reduction.operation.get_bool("keepdims", true)) return false;
  return axes->front() == -1 ||
         (axes->front() >= 0 && rank_of(reduction.input(0)) == static_cast<size_t>(axes->front()) + 1);
}

Operation standard_operation(std::string_view type, const Node& peer) {
  return {"", std::string(type), peer.operation.opset};
}

Operation fused_operation(std::string_view type) { return {std::string(fused::kDomain), std::string(type), 1}; }

}  // namespace tenspeed::passes
