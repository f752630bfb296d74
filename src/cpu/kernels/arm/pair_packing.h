#pragma once

// Packing for the products whose factors have 16 bits.

#include "cpu/kernels/arm/extensions.h"
#include "cpu/kernels/gemm_block.h"

namespace tenspeed::cpu::baseline {

/// The factors of a row that are packed together.
constexpr int64_t kRunFactors = 2 * kPackedRun;

/// Calls `narrow(floats, target)` for each run of rows of each panel, which it gets packed as floats.
template <class Narrow>
HWY_INLINE void pack_weight_runs(const void* source, int64_t depth_stride, int64_t column_stride, int64_t depth,
                                 int64_t columns, float* target, int64_t panel_stride, const Narrow& narrow) {
  HWY_ALIGN float floats[kRunFactors * kPanelWidth];
  for (int64_t first = 0; first < depth; first += kRunFactors) {
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      if (depth - first < kRunFactors) __builtin_memset(floats, 0, sizeof floats);
      pack(static_cast<const char*>(source) + (first * depth_stride + column * column_stride) * sizeof(float),
           depth_stride, column_stride, smaller(kRunFactors, depth - first), smaller(kPanelWidth, columns - column),
           floats, 0);
      narrow(floats,
             reinterpret_cast<uint16_t*>(target + column / kPanelWidth * panel_stride + first / 2 * kPanelWidth));
    }
  }
}

/// Stores four factors at a time, at `place(row, rows, k)` within the run of a tile.
template <class Narrow, class Place>
HWY_INLINE void pack_row_runs(const GemmBlock& block, float* target, const Narrow& narrow, const Place& place) {
  auto* run = reinterpret_cast<uint16_t*>(target);
  for_each_tile_of_rows(block, [&, depth = block.depth](const float* const* sources, int64_t rows) {
    for (int64_t first = 0; first < depth; first += kRunFactors, run += rows * kRunFactors) {
      for (int64_t r = 0; r < rows; ++r) {
        const float* from = sources[r] + first;
        float padded[kRunFactors];
        if (depth - first < kRunFactors) {
          for (int64_t k = 0; k < kRunFactors; ++k) padded[k] = first + k < depth ? from[k] : 0;
          from = padded;
        }
        TENSPEED_UNROLL
        for (int64_t k = 0; k < kRunFactors; k += kLanes) vst1_u16(run + place(r, rows, k), narrow(load(from + k)));
      }
    }
  });
}

}  // namespace tenspeed::cpu::baseline
