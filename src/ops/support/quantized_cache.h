#pragma once

#include "tenspeed/tensor.h"

namespace tenspeed {

/// How GroupQueryAttention stores float32 keys or values of [batch, heads, tokens, size] in fewer bits.
struct QuantizedCache {
  /// Int8, an 8-bit float, or UInt8 for two 4-bit integers. The first of those is in the low bits, and 8 means zero.
  DType dtype;
  /// One number, or one for each element of each head.
  Tensor scale;

  Tensor encode(const Tensor& real) const;
  Tensor decode(const Tensor& stored) const;
};

}  // namespace tenspeed
