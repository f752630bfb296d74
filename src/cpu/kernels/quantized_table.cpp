#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::TENSPEED_ISA {

constinit const QuantizedKernels kQuantizedKernels{
    .floats = &kKernels,
    .word_factors = kWordFactors,
    .span_tile_rows = kSpanTileRows,
    .sum_products = sum_products,
    .widen = widen,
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
    .quantize_spans = quantize_spans,
    .multiply_spans = multiply_spans,
};

}  // namespace tenspeed::cpu::TENSPEED_ISA
