// Products of bfloat16 factors with float32 sums. One BFMMLA multiplies two rows by two columns, four factors deep.

#include "cpu/kernels/arm/pair_packing.h"

namespace tenspeed::cpu::baseline {
namespace {

/// Rounds to the nearest, with ties to even.
HWY_INLINE uint16x4_t narrow(Vector values) { return vreinterpret_u16_bf16(vcvt_bf16_f32(values.raw)); }

void pack_weights(const void* source, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns,
                  float* target, int64_t panel_stride) {
  const auto four_of_each_column = [](const float* floats, uint16_t* to) {
    for (int64_t k = 0; k < kRunFactors; k += 4) {
      for (int64_t column = 0; column < kPanelWidth; column += kLanes, to += 4 * kLanes) {
        const auto row = [&](int64_t i) { return narrow(load(floats + (k + i) * kPanelWidth + column)); };
        vst4_u16(to, (uint16x4x4_t{{row(0), row(1), row(2), row(3)}}));
      }
    }
  };
  pack_weight_runs(source, depth_stride, column_stride, depth, columns, target, panel_stride, four_of_each_column);
}

/// Two rows take turns with four factors each. An odd last row is alone.
void pack_row_pairs(const GemmBlock& block, float* target) {
  pack_row_runs(block, target, narrow, [](int64_t row, int64_t rows, int64_t k) TENSPEED_INLINE_LAMBDA {
    return (row | 1) < rows ? row / 2 * 2 * kRunFactors + 2 * k + row % 2 * 4 : row * kRunFactors + k;
  });
}

struct Bf16Matrices {
  static HWY_INLINE void add(Bits& sums, Bits rows, Bits columns) {
    asm volatile("bfmmla %0.4s, %1.8h, %2.8h" : "+w"(sums) : "w"(rows), "w"(columns));
  }
};

}  // namespace

template <>
struct OwnLoop<Rows::Bf16Matrices> {
  template <int kRows, int kVectors>
  static HWY_INLINE void sum(Sums<kRows, kVectors>& sums, const float* a, const float* b, int64_t depth, Ahead& ahead) {
    PairedSums<kRows, kVectors> paired(sums.at);
    for (const float* end = b + depth * kPanelWidth; b != end; a += kRows * kPackedRun, b += kPackedRun * kPanelWidth) {
      TENSPEED_UNROLL
      for (int k = 0; k < kPackedRun; k += 2) {
        if (k % kUnroll == 0) ahead.advance();
        Bits pairs[paired.kPairs];
        TENSPEED_UNROLL
        for (int r = 0; r < kRows; r += 2) {
          const float* run = a + r * kPackedRun;
          pairs[r / 2] = r + 1 < kRows ? load_bits(run + 2 * k) : load_lower_half(run + k);
        }
        paired.template add<Bf16Matrices>(pairs, b + k * kPanelWidth);
      }
    }
    paired.to_rows(sums.at);
  }
};

constinit const PairProducts kBf16Products{pack_weights, pack_row_pairs, multiply_block<Rows::Bf16Matrices>};

}  // namespace tenspeed::cpu::baseline
