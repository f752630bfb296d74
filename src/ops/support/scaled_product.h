#pragma once

// Products of 8-bit matrices whose result is float32.

#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/expect.h"

namespace tenspeed {

/// Where a quantized operand and its parameters are among a node's inputs. The zero point may be omitted.
struct QuantizedInput {
  size_t values;
  size_t scale;
  size_t zero;
};

struct Quantized {
  Tensor values;
  Tensor scale;
  Tensor zero;
};

/// The scale and the zero point must broadcast to `parameters`.
inline void check_quantized(const Inference& node, QuantizedInput input, const Dims& parameters) {
  require(node.has_input(input.values) && node.has_input(input.scale), "inputs {} and {} must be given", input.values,
          input.scale);
  expect_dtype(node, input.values, "a quantized input", {DType::UInt8, DType::Int8});
  expect_dtype(node, input.zero, "its zero point", {node.dtype(input.values)});
  expect_dtype(node, input.scale, "its scale", {DType::Float32, DType::Float16});
  for (const size_t i : {input.scale, input.zero}) expect_broadcasts_to(node, i, "a scale or zero point", parameters);
}

inline Quantized read_quantized(const Call& call, QuantizedInput input) {
  return {call.input(input.values), call.input(input.scale),
          call.has_input(input.zero) ? call.input(input.zero) : Tensor()};
}

inline Quantized quantize_dynamically(const Tensor& x) {
  const std::vector<Value> parts = run_standard("DynamicQuantizeLinear", {x}, {}, 3);
  return {parts[0].tensor(), parts[1].tensor(), parts[2].tensor()};
}

/// `a @ b`. `offset` is added to the integer sums.
inline Tensor scaled_product(const Quantized& a, const Quantized& b, const Tensor* offset = nullptr) {
  const Tensor sums = add_optional(standard("MatMulInteger", {a.values, b.values, a.zero, b.zero}), offset);
  return standard("Mul", {convert(sums, DType::Float32), standard("Mul", {a.scale, b.scale})});
}

}  // namespace tenspeed
