#pragma once

// What optional instructions for products of bytes replace in the table of the set that they extend.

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
namespace avxvnni { extern const ByteProducts kByteProducts; }
namespace dotprod { extern const ByteProducts kByteProducts; }
namespace i8mm { extern const ByteProducts kByteProducts; }
// clang-format on

}  // namespace tenspeed::cpu
