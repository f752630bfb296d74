#include "cpu/kernels/simd.h"

#define TENSPEED_TEXT(name) #name
#define TENSPEED_TEXT_OF(macro) TENSPEED_TEXT(macro)

namespace tenspeed::cpu::TENSPEED_ISA {

template <int kTile, int kStride = 1>
constexpr Winograd kWinograd{kTile, kStride, WinogradTransforms<kTile, kStride>::weights,
                             WinogradTransforms<kTile, kStride>::input, WinogradTransforms<kTile, kStride>::output};

constinit const Kernels kKernels{
    .name = TENSPEED_TEXT_OF(TENSPEED_ISA),
    .lanes = kLanes,
    .tile_rows = kTileRows,
    .panel_width = kPanelWidth,
    .pack = pack,
    .pack_rows = pack_rows,
    .gemm = gemm,
    .depthwise = depthwise,
    .winograd2 = kWinograd<2>,
    .winograd4 = kWinograd<4>,
    .winograd4_strided = kWinograd<4, 2>,
    .compact_winograd = compact_winograd,
    .finish = finish,
    .unary = unary,
    .binary = binary,
    .softmax = softmax,
    .log_softmax = log_softmax,
    .normalize = normalize,
    .sum = sum,
    .largest = largest,
    .sum_of_squares = sum_of_squares,
    .rescale = rescale,
    .dot_rows = dot_rows,
    .combine_rows = combine_rows,
    .patch_max = patch_max,
    .patch_sum = patch_sum,
    .patch_sum_of_squares = patch_sum_of_squares,
    .weighted_sum = weighted_sum,
    .copy = copy,
    .multiply_add_in_registers = multiply_add_in_registers,
};

}  // namespace tenspeed::cpu::TENSPEED_ISA
