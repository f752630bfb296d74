#pragma once

#include <optional>

#include "passes/patch.h"

namespace tenspeed::passes {

/// Nodes that compute `x @ weights + bias` in float32, where the weights are a constant matrix. They may be stored in
/// 16 bits.
struct Linear {
  Edge* x = nullptr;
  Edge* weights = nullptr;
  Edge* bias = nullptr;     ///< null, or a constant with one element for each column
  bool transposed = false;  ///< the weights have a row for each column of the result
  Nodes nodes;

  int64_t depth() const { return weights->constant()->shape()[transposed ? 1 : 0]; }
  int64_t columns() const { return weights->constant()->shape()[transposed ? 0 : 1]; }
  /// The FusedMatMul that does the same.
  Operation operation() const;
};

/// For a MatMul, a Gemm, or a FusedMatMul that has no epilogue.
std::optional<Linear> linear_of(const Node& node);

}  // namespace tenspeed::passes
