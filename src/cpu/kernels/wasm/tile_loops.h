#pragma once

// The inner loops of a product's tile. A browser spends an instruction on each address that is more than a pointer and
// a constant, and the compiler keeps a constant apart only if it can see that adding it does not wrap around.

#include "cpu/kernels/sums.h"

namespace tenspeed::cpu::TENSPEED_ISA {

/// Adds the outer products from `kStep` up to `kSteps`. Row `r` starts at `rows[r]`, or, if they are packed, the rows
/// take turns from `rows[0]` on.
template <int kSteps, bool kIsPacked, int kStep = 0, int kRows, int kVectors>
HWY_INLINE void add_steps(Sums<kRows, kVectors>& sums, const float* const* rows, const float* weights) {
  Vector w[kVectors];
  TENSPEED_UNROLL
  for (int v = 0; v < kVectors; ++v) w[v] = load(weights + kStep * kPanelWidth + v * kLanes);
  TENSPEED_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vector x = splat(kIsPacked ? (rows[0] + kStep)[r * kPackedRun] : rows[r][kStep]);
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) accumulate(sums.at[r][v], x, w[v]);
  }
  if constexpr (kStep + 1 < kSteps) add_steps<kSteps, kIsPacked, kStep + 1>(sums, rows, weights);
}

/// Goes on, `kSteps` at a time, until `weights` is at `end`.
template <int kSteps, bool kIsPacked, int kRows, int kVectors>
HWY_INLINE void add_until(Sums<kRows, kVectors>& sums, const float** rows, const float*& weights, const float* end) {
  for (; weights != end; weights += kSteps * kPanelWidth) {
    TENSPEED_KEEP_RUNNING(weights);
    add_steps<kSteps, kIsPacked>(sums, rows, weights);
    TENSPEED_UNROLL
    for (int r = 0; r < (kIsPacked ? 1 : kRows); ++r) {
      rows[r] += kIsPacked ? kRows * kSteps : kSteps;
      TENSPEED_KEEP_RUNNING(rows[r]);
    }
  }
}

/// Sums the tile that starts at that row, for the panel at `weights`.
template <bool kIsPacked, bool kIsIndirect, int kRows, int kVectors>
HWY_INLINE void sum_tile(Sums<kRows, kVectors>& sums, const GemmBlock& block, int64_t row, const float* weights) {
  const auto depth = static_cast<uint32_t>(block.depth);
  if constexpr (kIsPacked) {
    const float* rows = block.a + row * depth;
    add_until<kPackedRun, true>(sums, &rows, weights, weights + depth * kPanelWidth);
  } else {
    constexpr int kSteps = 8;
    for (int tap = 0; tap < (kIsIndirect ? block.taps : 1); ++tap) {
      const float* rows[kRows];
      TENSPEED_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const int64_t place = (row + r) * block.a_pitch;
        rows[r] = kIsIndirect ? block.a_rows[place + tap] + block.a_offset : block.a + place;
      }
      const float* end = weights + depth * kPanelWidth;
      add_until<kSteps, false>(sums, rows, weights, end - depth % kSteps * kPanelWidth);
      add_until<1, false>(sums, rows, weights, end);
    }
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
