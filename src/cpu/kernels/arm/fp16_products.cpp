// Products in float16 arithmetic, which is twice as fast as float32. Only short sums stay in float16.

#include "cpu/kernels/arm/pair_packing.h"

namespace tenspeed::cpu::baseline {
namespace {

// Sums of this many products join the float32 ones. That keeps their error near that of rounding the factors, whatever
// the depth, for under a tenth of the time.
constexpr int64_t kMostSummed = 64;

HWY_INLINE uint16x4_t narrow(Vector values) { return vreinterpret_u16_f16(vcvt_f16_f32(values.raw)); }

void pack_weights(const void* source, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns,
                  float* target, int64_t panel_stride) {
  const auto in_order = [](const float* floats, uint16_t* to) {
    for (int64_t i = 0; i < kRunFactors * kPanelWidth; i += kLanes) vst1_u16(to + i, narrow(load(floats + i)));
  };
  pack_weight_runs(source, depth_stride, column_stride, depth, columns, target, panel_stride, in_order);
}

void pack_halves(const GemmBlock& block, float* target) {
  pack_row_runs(block, target, narrow,
                [](int64_t row, int64_t /*rows*/, int64_t k) TENSPEED_INLINE_LAMBDA { return row * kRunFactors + k; });
}

struct Halves {
  float16x8_t raw;
};

struct HalfByLane {
  template <int kLane>
  static HWY_INLINE void add(float16x8_t& sum, Bits weights, Bits a) {
    asm volatile("fmla %0.8h, %1.8h, %2.h[%3]" : "+w"(sum) : "w"(weights), "x"(a), "i"(kLane));
  }
};

}  // namespace

template <>
struct OwnLoop<Rows::Fp16> {
  /// The registers cannot hold both kinds of sum, so the float32 ones wait in memory.
  template <int kRows, int kVectors>
  static HWY_INLINE void sum(Sums<kRows, kVectors>& sums, const float* a, const float* b, int64_t depth, Ahead& ahead) {
    constexpr int kWidth = (kVectors + 1) / 2;
    HWY_ALIGN float room[kRows * kPanelWidth];
    float* totals = room;
    TENSPEED_KEEP_RUNNING(totals);
    sums.store_to(totals, kPanelWidth);
    for (; depth > 0; depth -= kMostSummed / 2) {
      Halves recent[kRows][kWidth] = {};
      const float* end = b + smaller(depth, kMostSummed / 2) * kPanelWidth;
      do {
        // A factor that is taken by lane must be in one of the first 16 registers. This keeps the sums out of six.
        asm volatile("" : : : "v0", "v1", "v2", "v3", "v4", "v5");
        TENSPEED_UNROLL
        for (int k = 0; k < kPackedRun; k += kUnroll) {
          ahead.advance();
          Bits rows[kRows];
          TENSPEED_UNROLL
          for (int r = 0; r < kRows; ++r) rows[r] = load_bits(a + r * kPackedRun + k);
          add_by_lanes<HalfByLane, 8, kTileVectors / 2>(recent, rows, b + k * kPanelWidth);
        }
        a += kRows * kPackedRun;
        b += kPackedRun * kPanelWidth;
      } while (b != end);
      TENSPEED_KEEP_RUNNING(totals);
      unrolled<kRows * kVectors>([&]<int i>() TENSPEED_INLINE_LAMBDA {
        const float16x8_t both = recent[i / kVectors][i % kVectors / 2].raw;
        float* total = totals + i / kVectors * kPanelWidth + i % kVectors * kLanes;
        store(load(total) + Vector(i % kVectors % 2 == 0 ? vcvt_f32_f16(vget_low_f16(both)) : vcvt_high_f32_f16(both)),
              total);
      });
    }
    sums.beside(totals, kPanelWidth, [](Vector& sum, const float* from) TENSPEED_INLINE_LAMBDA { sum = load(from); });
  }
};

constinit const PairProducts kFp16Products{pack_weights, pack_halves, multiply_block<Rows::Fp16>};

}  // namespace tenspeed::cpu::baseline
