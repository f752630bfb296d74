#pragma once

// Rotary positions, as the com.microsoft operators give them.

#include "core/check.h"
#include "ops/support/compose.h"
#include "ops/support/expect.h"

namespace tenspeed {

/// `first`, `first + 1` and so on, for every sample.
inline Tensor consecutive_positions(int64_t first, int64_t count) {
  Tensor positions(DType::Int64, {1, count});
  for (int64_t i = 0; i < count; ++i) positions.data<int64_t>()[i] = checked_add(first, i);
  return positions;
}

inline Tensor rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, const Tensor& positions, int64_t heads,
                     bool interleaved) {
  return standard(
      "RotaryEmbedding", {x, cos, sin, positions},
      {{"num_heads", heads}, {"interleaved", int64_t{interleaved}}, {"rotary_embedding_dim", 2 * cos.shape()[1]}});
}

inline void check_rotation_tables(const Inference& node, size_t cos, size_t sin, const Dim& depth) {
  for (const size_t i : {cos, sin}) expect_dtype(node, i, "cos_cache and sin_cache", {node.dtype(0)});
  expect_rank(node, cos, "cos_cache", 2);
  const Dims& table = node.dims(cos);
  require(node.has_input(sin), "cos_cache and sin_cache must be given together");
  expect_dims(node, sin, "sin_cache", table);
  require(table[1] != 0 && !differ(max(table[1] * 2, depth), depth),
          "cos_cache must have between 1 and half of {} columns, got {}", depth, table);
}

}  // namespace tenspeed
