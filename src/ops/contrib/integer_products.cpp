// The matrix products that ONNX Runtime's quantiser and optimiser make.

#include <utility>

#include "ops/support/matrix_product.h"
#include "ops/support/scaled_product.h"

namespace tenspeed {
namespace {

/// The right operand has parameters for each column of each matrix, at most.
void check_product(Inference& node, QuantizedInput right, size_t bias) {
  expect_least_rank(node, right.values, "B", 2);
  Dims columns = node.dims(right.values);
  node.set_dims(0, matmul_dims(node.dims(0), columns));
  columns[columns.size() - 2] = 1;
  check_quantized(node, right, columns);
  for (const size_t i : {right.scale, bias}) expect_dtype(node, i, "scales and bias", {node.output(0).dtype});
  expect_dims(node, bias, "the bias", {columns.back()});
}

constexpr QuantizedInput kDynamicRight{1, 2, 3};
constexpr size_t kDynamicBias = 4;

void dynamic_shapes(Inference& node) {
  expect_dtype(node, 0, "A", {DType::Float32});
  check_product(node, kDynamicRight, kDynamicBias);
}

void dynamic_matmul(Call& call) {
  const Tensor y = scaled_product(quantize_dynamically(call.input(0)), read_quantized(call, kDynamicRight));
  convert_into(add_optional(y, call.optional_input(kDynamicBias)), call.output());
}

constexpr QuantizedInput kLeft{0, 2, 4};
constexpr QuantizedInput kRight{1, 3, 5};
constexpr size_t kBias = 6;

void to_float_types(Inference& node) { node.set_dtype(0, node.dtype(kLeft.scale)); }

void to_float_shapes(Inference& node) {
  expect_least_rank(node, 0, "A", 1);
  Dims rows = node.dims(0);
  rows.back() = 1;
  // The optimiser does not tell the two scales apart, so A's may be the one that has an element for each column.
  expect_least_rank(node, kRight.values, "B", 2);
  const bool is_list = node.rank(kLeft.scale) == 1;
  check_quantized(node, kLeft, is_list ? Dims{node.dims(kRight.values).back()} : rows);
  if (is_list) expect_one_element(node, kLeft.zero, "a_zero_point");
  check_product(node, kRight, kBias);
}

void matmul_to_float(Call& call) {
  const Tensor y = scaled_product(read_quantized(call, kLeft), read_quantized(call, kRight));
  convert_into(add_optional(y, call.optional_input(kBias)), call.output());
}

constexpr QuantizedInput kGemmLeft{0, 1, 2};
constexpr QuantizedInput kGemmRight{3, 4, 5};
constexpr size_t kResultScale = 7;
constexpr size_t kResultZero = 8;

void gemm_types(Inference& node) {
  node.set_dtype(0, node.has_input(kResultZero) ? node.dtype(kResultZero) : DType::Float32);
}

void gemm_shapes(Inference& node) {
  const auto oriented = [&](size_t input, std::string_view attribute) {
    expect_rank(node, input, "A and B", 2);
    Dims dims = node.dims(input);
    if (node.op.get_bool(attribute)) std::swap(dims[0], dims[1]);
    return dims;
  };
  const Dims y = matmul_dims(oriented(kGemmLeft.values, "transA"), oriented(kGemmRight.values, "transB"));
  check_quantized(node, kGemmLeft, {1});
  check_quantized(node, kGemmRight, {y[1]});
  for (const size_t i : {kGemmLeft.scale, kGemmRight.scale, kResultScale}) {
    expect_dtype(node, i, "a scale", {DType::Float32});
  }
  expect_dtype(node, kBias, "C", {DType::Int32});
  expect_broadcasts_to(node, kBias, "C", y);
  require(node.has_input(kResultScale) == node.has_input(kResultZero), "y_scale and y_zero_point go together");
  if (node.has_input(kResultZero)) check_quantized(node, {kResultZero, kResultScale, kResultZero}, {1});
  node.set_dims(0, y);
}

void gemm(Call& call) {
  Quantized a = read_quantized(call, kGemmLeft);
  Quantized b = read_quantized(call, kGemmRight);
  if (call.op.get_bool("transA")) a.values = standard("Transpose", {a.values});
  if (call.op.get_bool("transB")) b.values = standard("Transpose", {b.values});
  a.scale = scale_by(a.scale, call.op.get_float("alpha", 1));
  Tensor y = scaled_product(a, b, call.optional_input(kBias));
  if (call.has_input(kResultZero))
    y = standard("QuantizeLinear", {y, call.input(kResultScale), call.input(kResultZero)});
  convert_into(y, call.output());
}

}  // namespace

void register_integer_products(OpRegistry& ops) {
  ops.add("DynamicQuantizeMatMul",
          {.domain = kContribDomain, .inputs = {3, 5}, .shapes = dynamic_shapes, .compute = dynamic_matmul});
  ops.add("MatMulIntegerToFloat", {.domain = kContribDomain,
                                   .inputs = {4, 7},
                                   .types = to_float_types,
                                   .shapes = to_float_shapes,
                                   .compute = matmul_to_float,
                                   .widen = true});
  ops.add("QGemm", {.domain = kContribDomain,
                    .inputs = {6, 9},
                    .attributes = "alpha transA transB",
                    .types = gemm_types,
                    .shapes = gemm_shapes,
                    .compute = gemm});
}

}  // namespace tenspeed
