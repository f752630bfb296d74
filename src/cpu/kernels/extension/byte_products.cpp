#include "cpu/kernels/extension/byte_products.h"

#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {

constinit const ByteProducts kByteProducts{
    .word_factors = kWordFactors,
    .input_shift = HWY_ARCH_ARM && kWordFactors == 4 ? 128 : 0,
    .span_tile_rows = kSpanTileRows,
    .sum_products = kHasByteProducts ? sum_products : nullptr,
    .quantize_spans = kHasByteProducts ? quantize_spans : nullptr,
    .multiply_spans = kHasByteProducts ? multiply_spans : nullptr,
};

}  // namespace tenspeed::cpu::TENSPEED_ISA
