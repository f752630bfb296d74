#pragma once

// The fused operators on 8-bit tensors. All that `fused.h` says of fused operators holds.

#include "ops/fused.h"
#include "ops/quantization.h"

namespace tenspeed::fused {

/// (x, weights, bias, residual, x's zero point, the weights' zero points, offsets, scale, table): ConvInteger, with its
/// attributes, or MatMulInteger. Then, each step where it is given:
///  1. `(sums + offsets) * scale + bias`, where those have one element, or one for each channel;
///  2. the epilogue, if the residual is float32;
///  3. quantisation by `kResult`;
///  4. if the residual is bytes, quantised by `kResidual`: the sum of the two, quantised by `kSum`;
///  5. a Lookup in the table.
constexpr std::string_view kIntegerConv = "IntegerConv";
constexpr std::string_view kIntegerMatMul = "IntegerMatMul";
constexpr size_t kInputZeroInput = 4;
constexpr size_t kWeightZerosInput = 5;
constexpr size_t kOffsetsInput = 6;
constexpr size_t kScaleInput = 7;
constexpr size_t kTableInput = 8;

/// (x, table): for each byte, that one of a constant's 256 bytes.
constexpr std::string_view kLookup = "Lookup";

/// (x) quantised by `kOperand`: AveragePool with its attributes, or else an average of all pixels with "keepdims",
/// quantised by `kResult`.
constexpr std::string_view kQuantizedAverage = "QuantizedAverage";

/// A quantisation is kept in the attributes "scale", "zero" and "signed", each after one of these.
constexpr std::string_view kOperand = "operand_";
constexpr std::string_view kResult = "result_";
constexpr std::string_view kResidual = "residual_";
constexpr std::string_view kSum = "sum_";

void set_quantization(Operation& operation, std::string_view prefix, const Quantization& quantization);
std::optional<Quantization> get_quantization(const Operation& operation, std::string_view prefix);

inline bool is_integer_product(const Operation& operation) {
  return is(operation, kIntegerConv) || is(operation, kIntegerMatMul);
}

inline bool is_byte(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Int8; }
inline bool is_bytes(const Edge* edge) { return edge != nullptr && is_byte(edge->type.dtype); }
inline DType dtype_of(const Quantization& quantization) { return quantization.is_signed ? DType::Int8 : DType::UInt8; }

/// For a QuantizeLinear or DequantizeLinear between float32 and bytes, with one constant zero point and positive scale.
std::optional<Quantization> quantization_of(const Node& node);

/// Whether `shape`, broadcast to a tensor of that rank, has one element, or else `channels` along the axis and no
/// other.
bool is_per_channel(const Shape& shape, size_t rank, size_t axis, int64_t channels);

}  // namespace tenspeed::fused
