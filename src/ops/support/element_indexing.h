#pragma once

// What the gathers share with the scatters, which are their inverses.

#include <optional>
#include <utility>

#include "ops/inference.h"
#include "ops/support/indices.h"
#include "ops/support/rows.h"

namespace tenspeed {

/// Throws unless input 1 can index input 0 element by element along the node's axis.
inline void require_element_indices(const Inference& node) {
  expect_indices(node, 1);
  const Dims& data = node.dims(0);
  const Dims& indices = node.dims(1);
  const size_t indexed = resolve_axis(node.op.get_int("axis", 0), node.rank(0));
  bool fits = data.size() == indices.size();
  for (size_t axis = 0; fits && axis < data.size(); ++axis) {
    if (axis == indexed || !data[axis].is_constant() || !indices[axis].is_constant()) continue;
    fits = indices[axis].value() <= data[axis].value();
  }
  require(fits, "the indices {} must fit in the data {} on every axis but {}", indices, data, indexed);
}

/// Calls `visit(i, offset)` with the offset in the data that each of the indices stands for.
template <class Visit>
void for_each_indexed_element(const Operation& operation, const Shape& data, const Tensor& indices, Visit visit) {
  if (indices.size() == 0) return;
  const size_t axis = resolve_axis(operation.get_int("axis", 0), std::ssize(data));
  Strides strides = dense_strides(data);
  const int64_t size = data[axis];
  const int64_t stride = std::exchange(strides[axis], 0);
  const Indices positions(indices);
  Rows rows(indices.shape(), {strides});
  int64_t i = 0;
  do {
    for (int64_t j = 0; j < rows.length(); ++j, ++i) {
      visit(i, rows.offset(0) + j * rows.step(0) + positions.within(i, size) * stride);
    }
  } while (rows.next());
}

/// The dims of all that the tuples of input 1 select from input 0, if the length of a tuple is known.
inline std::optional<Dims> tuple_selection_dims(const Inference& node, int64_t batch_axes) {
  expect_indices(node, 1);
  const Dims& data = node.dims(0);
  Dims dims = node.dims(1);
  require(batch_axes >= 0 && batch_axes < node.rank(0) && batch_axes < node.rank(1),
          "the data {} and the indices {} must both have more than {} axes", data, dims, batch_axes);
  if (!dims.back().is_constant()) return std::nullopt;
  const int64_t length = dims.back().value();
  require(length <= node.rank(0) - batch_axes, "the indices {} address more axes than the data {} has", dims, data);
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    require(!differ(dims[axis], data[axis]), "the data {} and the indices {} differ on batch axis {}", data, dims,
            axis);
  }
  dims.pop_back();
  dims.append(data.begin() + batch_axes + length, data.end());
  return dims;
}

/// Calls `visit(position, offset, count)` for each tuple: its `count` elements lie at `offset` in the data, and at
/// `position` in the selection.
template <class Visit>
void for_each_indexed_block(const Shape& data, const Tensor& indices, size_t batch_axes, Visit visit) {
  const int64_t length = indices.shape().back();
  const int64_t batches = product(data, 0, batch_axes);
  const int64_t tuples = product(indices.shape(), batch_axes, indices.shape().size() - 1);
  const int64_t block = product(data, batch_axes + length, data.size());
  const Indices positions(indices);
  for (int64_t tuple = 0; tuple < batches * tuples; ++tuple) {
    int64_t offset = batches == 1 ? 0 : tuple / tuples;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t size = data[batch_axes + i];
      offset = offset * size + positions.within(tuple * length + i, size);
    }
    visit(tuple * block, offset * block, block);
  }
}

}  // namespace tenspeed
