#pragma once

// Questions that many rewrites ask. A null edge is allowed everywhere, and has none of the properties.

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "graph/graph.h"
#include "ops/fused.h"

namespace tenspeed::passes {

/// A matrix with fewer weights stays in the caches, where float32 is faster than any smaller form.
constexpr int64_t kLeastCompactWeights = 16384;

template <class Range, class T>
bool contains(const Range& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

/// Whether the node is one of these standard operators.
bool is_one_of(const Node& node, std::initializer_list<std::string_view> types);

/// Whether the node is that standard operator, with two inputs that broadcast as in NumPy.
bool is_binary(const Node& node, std::string_view type);

/// The node that makes the edge, if it is that standard operator.
const Node* producer(const Edge* edge, std::string_view type);

/// The node that makes the edge, if the edge is its only output and has exactly one use.
const Node* private_producer(const Edge* edge);
const Node* private_producer(const Edge* edge, std::string_view type);

bool is_used(const Edge* edge);
bool is_float32(const Edge* edge);
bool is_float32_constant(const Edge* edge);
std::optional<size_t> rank_of(const Edge* edge);

/// Whether both have the same shape in every run.
bool same_dims(const Edge* a, const Edge* b);

/// The elements of a short constant of integers.
std::optional<Shape> constant_ints(const Edge* edge);

/// The elements of a short integer tensor, which may be symbolic.
std::optional<Dims> contents_of(const Edge* edge);

/// The sizes that a Reshape asks for. Its result has them, except that a 0 may copy a size of the input instead.
std::optional<Dims> requested_dims(const Node& reshape);

/// The value of a float32 constant with one element, if broadcasting it cannot raise the rank of `other`.
std::optional<float> scalar_beside(const Edge* scalar, const Edge* other);

/// Whether it is a float32 constant with `columns` elements in its last axis and no others, and broadcasting it cannot
/// raise the rank of `other`, which has at least one axis.
bool is_row_beside(const Edge* row, const Dim& columns, const Edge* other);

/// A node that multiplies or divides `input` by a constant, seen as `factor * input`.
struct Scaling {
  Edge* input;
  double factor;  ///< finite and not zero
};
std::optional<Scaling> scaling_of(const Node& node);

/// The permutation of a Transpose node, if it is known and valid.
std::optional<std::vector<int64_t>> permutation_of(const Node& transpose);

/// Whether the node is a Transpose that swaps the last two axes and nothing else.
bool swaps_last_axes(const Node& node);

/// Whether the node casts a constant matrix of 16-bit floats to float32, and it is large enough to stay as it is.
bool widens_large_matrix(const Node& node);

bool is_over_last_axis(const Node& softmax);

/// Whether it reduces the last axis and no other, and keeps it.
bool reduces_last_axis(const Node& reduction);

/// A standard operation in the opset of `peer`, a standard node.
Operation standard_operation(std::string_view type, const Node& peer);
Operation fused_operation(std::string_view type);

}  // namespace tenspeed::passes
