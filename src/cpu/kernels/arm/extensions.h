#pragma once

// What the optional instructions of Arm64 replace in the baseline's tables.

#include "cpu/kernels/quantized_kernels.h"

namespace tenspeed::cpu {

struct ByteProducts {
  int64_t word_factors;
  int32_t input_shift;
  int64_t span_tile_rows;
  decltype(QuantizedKernels::sum_products) sum_products;
  decltype(QuantizedKernels::quantize_spans) quantize_spans;
  decltype(QuantizedKernels::multiply_spans) multiply_spans;
};

// clang-format off
namespace dotprod { extern const ByteProducts kByteProducts; }
namespace i8mm { extern const ByteProducts kByteProducts; }
namespace baseline { extern const PairProducts kBf16Products; extern const PairProducts kFp16Products; }
// clang-format on

}  // namespace tenspeed::cpu
