#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "graph/graph.h"

namespace tenspeed::quantize {

/// A constant of floats, as a node sees it.
struct Weights {
  ConstantPtr stored;
  std::string name;
  bool transposed = false;  ///< the node sees the transpose of the stored matrix

  Shape shape() const { return transposed ? Shape{stored->shape()[1], stored->shape()[0]} : stored->shape(); }
};

/// Looks through Identity and a matrix's Transpose, which folding would copy. Gives nothing for an empty constant.
std::optional<Weights> weights_of(const Edge* edge);
std::optional<Weights> float32_weights_of(const Edge* edge);

/// `x @ matrix + bias`, as a MatMul or a plain Gemm computes it.
struct Linear {
  Edge* x;
  Weights matrix;
  Edge* bias;  ///< or null
};
std::optional<Linear> linear_of(const Node& node);

/// Copies a run of a float32, float16 or bfloat16 constant. Any thread may call it.
void read_floats(const Constant& constant, int64_t first, std::span<float> target);

/// Goes through such a constant in order, and leaves little of it in memory.
void for_each_chunk(const Constant& constant, const std::function<void(int64_t first, std::span<const float>)>& visit);

[[noreturn]] void fail_not_finite(const Weights& weights);

}  // namespace tenspeed::quantize
