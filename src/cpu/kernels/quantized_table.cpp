#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {

#if TENSPEED_IN_SEGMENTS
constexpr auto* kLimitSegments = limit_segments;
#else
constexpr auto kLimitSegments = nullptr;
#endif

constinit const QuantizedKernels kQuantizedKernels{
    .floats = &kKernels,
    .word_factors = kWordFactors,
    .span_tile_rows = kSpanTileRows,
    .sum_products = kHasByteProducts ? sum_products : nullptr,
    .arrange_rows = TENSPEED_IN_SEGMENTS || kWordFactors == 2 ? arrange_rows : nullptr,
    .limit_segments = kLimitSegments,
    .sum_rows = sum_rows,
    .scale_columns = scale_columns,
    .requantize = requantize,
    .quantize = quantize,
    .dequantize = dequantize,
    .find_range = find_range,
    .look_up = look_up,
    .copy_bytes = copy_bytes,
    .byte_patch_max = byte_patch_max,
    .byte_patch_sum = byte_patch_sum,
    .expand_panel = expand_panel,
    .multiply_compact = multiply_compact,
    .quantize_spans = kHasByteProducts ? quantize_spans : nullptr,
    .multiply_spans = kHasByteProducts ? multiply_spans : nullptr,
};

}  // namespace tenspeed::cpu::TENSPEED_ISA
