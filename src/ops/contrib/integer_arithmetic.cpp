// Narrow integers in, and exact 32-bit results out.

#include "ops/evaluate.h"
#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"

namespace tenspeed {
namespace {

Tensor widened(const Call& call, size_t input) { return convert(call.input(input), DType::Int32); }

void matmul_shapes(Inference& node) {
  for (const size_t i : {0, 1}) expect_dtype(node, i, "A and B", {DType::Int16, DType::UInt16});
  node.set_dims(0, matmul_dims(node.dims(0), node.dims(1)));
}

void matmul_types(Inference& node) {
  const bool is_known = node.dtype(0) != DType::Undefined && node.dtype(1) != DType::Undefined;
  const bool is_unsigned = node.dtype(0) == DType::UInt16 && node.dtype(1) == DType::UInt16;
  node.set_dtype(0, !is_known ? DType::Undefined : is_unsigned ? DType::UInt32 : DType::Int32);
}

void matmul(Call& call) { convert_into(standard("MatMul", {widened(call, 0), widened(call, 1)}), call.output()); }

void multiply_shapes(Inference& node) {
  expect_dtype(node, 0, "A", {DType::Int8, DType::UInt8});
  require_same_dtype(node);
  for (const size_t i : {1, 3}) expect_one_element(node, i, "a zero point");
  node.set_dims(0, broadcast(node.dims(0), node.dims(2)));
}

void multiply(Call& call) {
  const auto less_zero_point = [&](size_t i) {
    return call.has_input(i + 1) ? standard("Sub", {widened(call, i), widened(call, i + 1).reshaped({})})
                                 : widened(call, i);
  };
  convert_into(standard("Mul", {less_zero_point(0), less_zero_point(2)}), call.output());
}

void sum_types(Inference& node) {
  if (node.dtype(0) != DType::Undefined)
    node.set_dtype(0, node.dtype(0) == DType::UInt8 ? DType::UInt32 : DType::Int32);
}

/// The standard operator of the opsets in which the axes were an attribute.
Operation sum_operation(const Operation& op) { return {"", "ReduceSum", 11, op.attributes}; }

void sum_shapes(Inference& node) {
  expect_dtype(node, 0, "the input", {DType::Int8, DType::UInt8});
  schema_of(sum_operation(node.op)).shapes(node);
}

void sum(Call& call) { convert_into(evaluate(sum_operation(call.op), {widened(call, 0)}), call.output()); }

}  // namespace

void register_integer_arithmetic(OpRegistry& ops) {
  ops.add("MatMulInteger16",
          {.domain = kContribDomain, .inputs = {2}, .types = matmul_types, .shapes = matmul_shapes, .compute = matmul});
  ops.add("MulInteger", {.domain = kContribDomain,
                         .inputs = {1, 4},
                         .types = outputs_are<DType::Int32>,
                         .shapes = multiply_shapes,
                         .compute = multiply});
  ops.add("ReduceSumInteger", {.domain = kContribDomain,
                               .attributes = "axes keepdims",
                               .types = sum_types,
                               .shapes = sum_shapes,
                               .compute = sum});
}

}  // namespace tenspeed
