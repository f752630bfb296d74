#include <algorithm>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/rounding.h"

namespace tenspeed {
namespace {

/// An attribute that holds a type, or zero for none.
DType optional_dtype(const Operation& op, std::string_view name, DType fallback) {
  return op.get_int(name, 0) != 0 ? op.get_dtype(name) : fallback;
}

bool is_quantized(DType dtype) {
  return is_integer(dtype) ? bit_width(dtype) <= 16 : is_floating(dtype) && bit_width(dtype) <= 8;
}

/// Checks that the scale and the zero point are for the whole tensor, along one axis, or for blocks along one axis.
void check_granularity(const Inference& node) {
  const Dims& x = node.dims(0);
  const Dims& scale = node.dims(1);
  const int64_t block = node.op.get_int("block_size", 0);
  require(block >= 0, "block_size must not be negative, got {}", block);
  if (scale.size() <= 1 && !differ(product(scale), 1)) {
    if (scale.empty() || scale[0] == 1) expect_one_element(node, 2, "the zero point");
    return;
  }
  const size_t axis = resolve_axis(node.op.get_int("axis", 1), node.rank(0));
  Dims expected{x[axis]};
  if (block > 0) {
    expected = x;
    expected[axis] = floor_div(x[axis] - 1, block) + 1;
  }
  expect_dims(node, 1, "the scale", expected);
  expect_dims(node, 2, "the zero point", expected);
}

/// Calls `visit(element, parameter)` with the offset of each element and that of its scale and zero point.
template <class Visit>
void for_each_element(const Call& call, const Visit& visit) {
  const Tensor& x = call.input(0);
  if (call.input(1).size() == 1) {
    for (int64_t i = 0; i < x.size(); ++i) visit(i, 0);
    return;
  }
  const size_t axis = resolve_axis(call.op.get_int("axis", 1), x.rank());
  const int64_t length = x.shape()[axis];
  const int64_t inner = product(x.shape(), axis + 1, x.rank());
  const int64_t block = call.op.get_int("block_size", 0);
  for (int64_t run = 0; run * inner < x.size(); ++run) {
    const int64_t position = run % length;
    const int64_t first = block > 0 ? (run / length * ceil_div(length, block) + position / block) * inner : position;
    for (int64_t i = 0; i < inner; ++i) visit(run * inner + i, block > 0 ? first + i : first);
  }
}

Tensor zero_points(const Call& call) {
  if (call.has_input(2)) return convert(call.input(2), DType::Float32);
  return Tensor::zeros(DType::Float32, call.input(1).shape());
}

void quantize_types(Inference& node) {
  node.set_dtype(0, optional_dtype(node.op, "output_dtype", node.has_input(2) ? node.dtype(2) : DType::UInt8));
}

void quantize_shapes(Inference& node) {
  using enum DType;
  expect_dtype(node, 0, "the input", {Float32, Float16, BFloat16, Int32});
  expect_dtype(node, 1, "the scale", {Float32, Float16, BFloat16, Int32, Float8E8M0});
  expect_dtype(node, 2, "the zero point", {node.output(0).dtype});
  require(is_quantized(node.output(0).dtype), "{} is not a quantized type", node.output(0).dtype);
  const DType precision = optional_dtype(node.op, "precision", Float32);
  require(is_floating(precision), "precision must be a float type, got {}", precision);
  check_granularity(node);
  node.set_dims(0, node.dims(0));
}

void quantize(Call& call) {
  const DType scale_type = call.input(1).dtype();
  const DType precision =
      optional_dtype(call.op, "precision", bit_width(scale_type) == 16 ? scale_type : DType::Float32);
  const auto in_precision = [&](const Tensor& tensor) { return convert(convert(tensor, precision), DType::Float64); };
  const Tensor x = in_precision(call.input(0));
  const Tensor scale = in_precision(call.input(1));
  Tensor quotient(DType::Float64, x.shape());
  for_each_element(
      call, [&](int64_t i, int64_t p) { quotient.data<double>()[i] = x.data<double>()[i] / scale.data<double>()[p]; });
  quotient = in_precision(quotient);

  Tensor& y = call.output();
  const bool rounds = is_integer(y.dtype());
  const Tensor zero = zero_points(call);
  for_each_element(call, [&](int64_t i, int64_t p) {
    double& value = quotient.data<double>()[i];
    if (rounds) value = std::nearbyint(value);
    if (zero.data<float>()[p] != 0) value += zero.data<float>()[p];  // adding zero would lose the sign of -0
  });
  if (rounds) return round_into(quotient, y);
  convert_into(quotient, y, call.op.get_bool("saturate", true));
}

void dequantize_types(Inference& node) { node.set_dtype(0, optional_dtype(node.op, "output_dtype", node.dtype(1))); }

void dequantize_shapes(Inference& node) {
  using enum DType;
  require(is_quantized(node.dtype(0)) || node.dtype(0) == Int32, "{} is not a quantized type", node.dtype(0));
  expect_dtype(node, 1, "the scale", {Float32, Float16, BFloat16, Float8E8M0});
  expect_dtype(node, 2, "the zero point", {node.dtype(0)});
  const DType result = node.output(0).dtype;
  require(result == Float32 || result == Float16 || result == BFloat16,
          "the output must be float32, float16 or bfloat16, got {}", result);
  check_granularity(node);
  node.set_dims(0, node.dims(0));
}

void dequantize(Call& call) {
  Tensor& y = call.output();
  const Tensor scale = convert(call.input(1), DType::Float32);
  const Tensor zero = zero_points(call);
  convert_into(call.input(0), y);
  float* values = y.data<float>();
  for_each_element(
      call, [&](int64_t i, int64_t p) { values[i] = (values[i] - zero.data<float>()[p]) * scale.data<float>()[p]; });
}

void dynamic_quantize_types(Inference& node) {
  outputs_are<DType::UInt8>(node);
  node.set_dtype(1, DType::Float32);
}

void dynamic_quantize_shapes(Inference& node) {
  expect_dtype(node, 0, "the input", {DType::Float32});
  node.set_dims(0, node.dims(0));
  node.set_dims(1, {});
  node.set_dims(2, {});
}

void dynamic_quantize(Call& call) {
  const std::span<const float> x = call.input(0).span<float>();
  float lowest = 0;
  float highest = 0;
  for (const float value : x) {
    lowest = std::min(lowest, value);
    highest = std::max(highest, value);
  }
  const auto to_byte = [](float value) { return static_cast<uint8_t>(value > 0 ? std::min(value, 255.0F) : 0); };
  const float scale = highest == lowest ? 1 : (highest - lowest) / 255;
  const uint8_t zero = to_byte(std::nearbyint(-lowest / scale));
  std::ranges::transform(x, call.output().data<uint8_t>(), [&](float value) {
    return to_byte(std::nearbyint(value / scale) + static_cast<float>(zero));
  });
  *call.output(1).data<float>() = scale;
  *call.output(2).data<uint8_t>() = zero;
}

}  // namespace

void register_quantization(OpRegistry& ops) {
  ops.add("QuantizeLinear", {.since = 10,
                             .inputs = {2, 3},
                             .attributes = "axis block_size output_dtype precision saturate",
                             .types = quantize_types,
                             .shapes = quantize_shapes,
                             .compute = quantize});
  ops.add("DequantizeLinear", {.since = 10,
                               .inputs = {2, 3},
                               .attributes = "axis block_size output_dtype",
                               .types = dequantize_types,
                               .shapes = dequantize_shapes,
                               .compute = dequantize,
                               .widen = true});
  ops.add("DynamicQuantizeLinear", {.since = 11,
                                    .outputs = {3},
                                    .types = dynamic_quantize_types,
                                    .shapes = dynamic_quantize_shapes,
                                    .compute = dynamic_quantize});
}

}  // namespace tenspeed
