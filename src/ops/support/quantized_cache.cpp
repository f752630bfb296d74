#include "ops/support/quantized_cache.h"

#include "core/convert.h"
#include "ops/support/compose.h"

namespace tenspeed {
namespace {

Tensor spread_over(const Tensor& scale, const Shape& cache) {
  return scale.size() == 1 ? scale.reshaped({}) : scale.reshaped({cache[1], 1, cache[3]});
}

}  // namespace

Tensor QuantizedCache::encode(const Tensor& real) const {
  const Tensor steps = standard("Div", {real, spread_over(scale, real.shape())});
  const DType element = dtype == DType::UInt8 ? DType::Int4 : dtype;
  Tensor codes = standard("QuantizeLinear", {steps, Tensor::scalar(1.0F), Tensor::zeros(element, {})});
  if (dtype != DType::UInt8) return codes;
  Shape shape = real.shape();
  shape[3] /= 2;
  Tensor packed(dtype, shape);
  const auto* code = static_cast<const int8_t*>(codes.raw());
  for (uint8_t& pair : packed.span<uint8_t>()) {
    pair = static_cast<uint8_t>((code[0] + 8) | (code[1] + 8) << 4);
    code += 2;
  }
  return packed;
}

Tensor QuantizedCache::decode(const Tensor& stored) const {
  Shape shape = stored.shape();
  if (dtype == DType::UInt8) shape[3] *= 2;
  Tensor steps(DType::Float32, shape);
  if (dtype == DType::UInt8) {
    auto* step = steps.data<float>();
    for (const uint8_t pair : stored.span<uint8_t>()) {
      for (const int code : {pair & 15, pair >> 4}) *step++ = static_cast<float>(code - 8);
    }
  } else {
    convert_into(stored, steps);
  }
  return standard("Mul", {steps, spread_over(scale, shape)});
}

}  // namespace tenspeed
