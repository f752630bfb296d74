#include "ops/fused_quantized.h"

#include <cmath>

#include "core/convert.h"

namespace tenspeed::fused {
namespace {

bool is_one_constant(const Edge* edge, DType dtype) {
  return edge != nullptr && edge->constant() && edge->type.dtype == dtype && edge->constant()->size() == 1 &&
         edge->constant()->shape().size() <= 1;
}

}  // namespace

void set_quantization(Operation& operation, std::string_view prefix, const Quantization& quantization) {
  const std::string start(prefix);
  operation.set(start + "scale", quantization.scale);
  operation.set(start + "zero", int64_t{quantization.zero});
  operation.set(start + "signed", int64_t{quantization.is_signed});
}

std::optional<Quantization> get_quantization(const Operation& operation, std::string_view prefix) {
  const std::string start(prefix);
  if (operation.domain != kDomain || !operation.has(start + "scale")) return std::nullopt;
  return Quantization{operation.get_float(start + "scale"), static_cast<int32_t>(operation.get_int(start + "zero")),
                      operation.get_bool(start + "signed")};
}

std::optional<Quantization> quantization_of(const Node& node) {
  const Operation& op = node.operation;
  const bool quantizes = op.is("QuantizeLinear");
  if ((!quantizes && !op.is("DequantizeLinear")) || node.output() == nullptr) return std::nullopt;
  const Edge* bytes = quantizes ? node.output() : node.input(0);
  const Edge* numbers = quantizes ? node.input(0) : node.output();
  if (!is_bytes(bytes) || numbers->type.dtype != DType::Float32) return std::nullopt;
  if (op.get_int("block_size", 0) != 0 || op.get_int("precision", 0) != 0) return std::nullopt;
  const Edge* zero = node.input(2);
  if (!is_one_constant(node.input(1), DType::Float32)) return std::nullopt;
  if (zero != nullptr && !is_one_constant(zero, bytes->type.dtype)) return std::nullopt;
  const float scale = *node.input(1)->constant()->tensor().data<float>();
  if (!std::isnormal(scale) || scale < 0) return std::nullopt;
  return Quantization{scale, zero != nullptr ? static_cast<int32_t>(int_at(zero->constant()->tensor())) : 0,
                      bytes->type.dtype == DType::Int8};
}

bool is_per_channel(const Shape& shape, size_t rank, size_t axis, int64_t channels) {
  if (shape.size() > rank) return false;
  const size_t missing = rank - shape.size();
  const int64_t size = element_count(shape);
  return size == 1 || (size == channels && axis >= missing && shape[axis - missing] == channels);
}

}  // namespace tenspeed::fused
