// Matrix products and convolutions of quantized operands. Integer sums are exact, in 32 bits.

#include <cmath>

#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/convolve.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"
#include "ops/support/rounding.h"

namespace tenspeed {
namespace {

constexpr size_t kAbsent = Arity::kAny;
constexpr size_t kResultScale = 6;
constexpr size_t kResultZero = 7;
constexpr size_t kBias = 8;

/// The positions among the inputs of a quantized operand and its parameters.
struct Operand {
  size_t values;
  size_t scale;
  size_t zero;
};

bool requantizes(const Operation& op) { return op.type.starts_with("QLinear"); }
Operand left_of(const Operation& op) { return requantizes(op) ? Operand{0, 1, 2} : Operand{0, kAbsent, 2}; }
Operand right_of(const Operation& op) { return requantizes(op) ? Operand{3, 4, 5} : Operand{1, kAbsent, 3}; }

void requantized_type(Inference& node) { node.set_dtype(0, node.dtype(kResultZero)); }

void check_types(const Inference& node) {
  for (const Operand& operand : {left_of(node.op), right_of(node.op), Operand{kResultZero, kResultScale, kAbsent}}) {
    if (!node.has_input(operand.values)) continue;
    const DType dtype = node.dtype(operand.values);
    const bool is_small_float = node.op.is("QLinearMatMul") && is_floating(dtype) && bit_width(dtype) == 8;
    if (!is_small_float) expect_dtype(node, operand.values, "a quantized value", {DType::Int8, DType::UInt8});
    expect_dtype(node, operand.zero, "its zero point", {dtype});
    expect_dtype(node, operand.scale, "a scale", {DType::Float32, DType::Float16, DType::BFloat16});
  }
  expect_one_element(node, kResultScale, "y_scale");
  expect_one_element(node, kResultZero, "y_zero_point");
}

/// Each parameter is one value, `length` values in a list, or broadcasts to `whole`.
void check_parameters(const Inference& node, const Operand& operand, const Dim& length, const Dims& whole) {
  for (const size_t i : {operand.scale, operand.zero}) {
    if (!node.has_input(i)) continue;
    expect_broadcasts_to(node, i, "a scale or zero point", node.rank(i) == 1 ? Dims{length} : whole);
  }
}

void quantized_matmul_shapes(Inference& node) {
  check_types(node);
  Dims rows = node.dims(0);
  Dims columns = node.dims(right_of(node.op).values);
  node.set_dims(0, matmul_dims(rows, columns));
  if (rows.size() == 1 || columns.size() == 1) rows = columns = {1, 1};
  rows.back() = columns[columns.size() - 2] = 1;
  check_parameters(node, left_of(node.op), rows[rows.size() - 2], rows);
  check_parameters(node, right_of(node.op), columns.back(), columns);
}

void quantized_conv_shapes(Inference& node) {
  check_types(node);
  const Dims y = convolution_dims(node, right_of(node.op).values);
  check_parameters(node, left_of(node.op), 1, {});
  check_parameters(node, right_of(node.op), y[1], {});
  expect_dtype(node, kBias, "the bias", {DType::Int32});
  expect_dims(node, kBias, "the bias", {y[1]});
  node.set_dims(0, y);
}

/// A parameter, ready to broadcast: a list runs along the axis that `axes_after` others follow.
Tensor parameter(const Call& call, size_t input, DType dtype, int64_t axes_after = 0) {
  Tensor values = convert(call.input(input), dtype);
  if (values.size() == 1) return values.reshaped({});
  if (values.rank() != 1) return values;
  Shape shape(axes_after + 1, 1);
  shape[0] = values.size();
  return values.reshaped(shape);
}

Tensor less_zero_point(const Call& call, const Operand& operand, DType dtype, int64_t axes_after) {
  Tensor values = convert(call.input(operand.values), dtype);
  if (!call.has_input(operand.zero)) return values;
  return standard("Sub", {values, parameter(call, operand.zero, dtype, axes_after)});
}

void requantize(Call& call, const Tensor& sums, int64_t axes_after_left, int64_t axes_after_right) {
  const Tensor scales = standard("Mul", {parameter(call, left_of(call.op).scale, DType::Float32, axes_after_left),
                                         parameter(call, right_of(call.op).scale, DType::Float32, axes_after_right)});
  const Tensor factors = standard("Div", {scales, parameter(call, kResultScale, DType::Float32)});
  Tensor result = convert(standard("Mul", {convert(sums, DType::Float32), factors}), DType::Float64);
  const bool rounds = is_integer(call.output().dtype());
  const double zero = double_at(call.input(kResultZero));
  for (double& value : result.span<double>()) value = (rounds ? std::nearbyint(value) : value) + zero;
  round_into(result, call.output());
}

void quantized_matmul(Call& call) {
  const Operand right = right_of(call.op);
  const bool is_exact = is_integer(call.input(0).dtype()) && is_integer(call.input(right.values).dtype());
  const DType dtype = is_exact ? DType::Int32 : DType::Float32;
  Tensor sums = requantizes(call.op) ? Tensor(dtype, call.output().shape()) : call.output();
  matmul_into(less_zero_point(call, left_of(call.op), dtype, 1), less_zero_point(call, right, dtype, 0), sums);
  if (requantizes(call.op)) requantize(call, sums, 1, 0);
}

void quantized_conv(Call& call) {
  const int64_t rank = call.input(0).rank();
  Tensor sums = requantizes(call.op) ? Tensor(DType::Int32, call.output().shape()) : call.output();
  convolve_into(call.op, less_zero_point(call, left_of(call.op), DType::Int32, 0),
                less_zero_point(call, right_of(call.op), DType::Int32, rank - 1), call.optional_input(kBias), sums);
  if (requantizes(call.op)) requantize(call, sums, 0, rank - 2);
}

}  // namespace

void register_quantized_products(OpRegistry& ops) {
  constexpr std::string_view kConvAttributes = "auto_pad dilations group kernel_shape pads strides";
  ops.add("MatMulInteger", {.since = 10,
                            .inputs = {2, 4},
                            .types = outputs_are<DType::Int32>,
                            .shapes = quantized_matmul_shapes,
                            .compute = quantized_matmul});
  ops.add("QLinearMatMul", {.since = 10,
                            .inputs = {8},
                            .types = requantized_type,
                            .shapes = quantized_matmul_shapes,
                            .compute = quantized_matmul});
  ops.add("ConvInteger", {.since = 10,
                          .inputs = {2, 4},
                          .attributes = kConvAttributes,
                          .types = outputs_are<DType::Int32>,
                          .shapes = quantized_conv_shapes,
                          .compute = quantized_conv});
  ops.add("QLinearConv", {.since = 10,
                          .inputs = {8, 9},
                          .attributes = kConvAttributes,
                          .types = requantized_type,
                          .shapes = quantized_conv_shapes,
                          .compute = quantized_conv});
}

}  // namespace tenspeed
