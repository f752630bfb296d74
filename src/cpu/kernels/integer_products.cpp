// Products of 8-bit matrices, with exact 32-bit sums.

#include "cpu/kernels/integers.h"
#if HWY_TARGET == HWY_NEON
#include "cpu/kernels/arm/integer_tile.h"
#elif TENSPEED_IN_SEGMENTS
#include "cpu/kernels/x86/segments.h"
#endif

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

#if HWY_ARCH_WASM
HWY_INLINE Integers load_weights(const int8_t* from) { return {wasm_i16x8_load8x8(from)}; }
HWY_INLINE void add_products(Integers& sum, Integers a, Integers weights) {
  sum += Integers{wasm_i32x4_dot_i16x8(a.raw, weights.raw)};
  TENSPEED_KEEP_RUNNING(sum.raw);
}
#elif HWY_TARGET != HWY_NEON && !TENSPEED_IN_SEGMENTS
HWY_INLINE Integers load_weights(const int8_t* from) { return load_words(from); }
HWY_INLINE void add_products(Integers& sum, Integers a, Integers weights) { add_byte_products(sum, a, weights); }
#endif

/// Equal tiles down a panel. They share the work of fetching what is needed next.
struct Strip {
  int64_t row;
  int64_t column;
  int64_t count;
  const int8_t* ahead;
  int64_t ahead_step;
};

template <int kRows, int kVectors, bool kIsCentred>
HWY_NOINLINE void run_strip(const IntegerBlock& block, Strip& strip) {
  const int64_t column = strip.column;
  const int8_t* panel = block.b + column * block.words * kWordFactors;
  const int8_t* ahead = strip.ahead;
  const auto prefetch = [&, step = strip.ahead_step]() TENSPEED_INLINE_LAMBDA {
    __builtin_prefetch(ahead, 0, 2);
    ahead += step;
  };
  for (int64_t row = strip.row; row < strip.row + strip.count * kRows; row += kRows) {
    Integers sums[kRows][kVectors];
    const auto for_each_sum = [&](const auto& visit) TENSPEED_INLINE_LAMBDA {
      TENSPEED_UNROLL
      for (int r = 0; r < kRows; ++r) {
        TENSPEED_UNROLL
        for (int v = 0; v < kVectors; ++v) visit(sums[r][v], row + r, column + v * kLanes);
      }
    };
    for_each_sum([&](Integers& sum, int64_t, int64_t c)
                     TENSPEED_INLINE_LAMBDA { sum = load_words(block.offsets + c); });

#if HWY_TARGET == HWY_NEON
    add_words(sums, {block.a.first + row * block.a.pitch, block.a.pitch}, panel, block.words, prefetch);
#elif TENSPEED_IN_SEGMENTS
    add_segments<kIsCentred>(sums, block.a.first + row * block.a.pitch, panel, block.column_sums + column, prefetch);
#else
    constexpr int64_t kPanelRowBytes = kPanelWidth * kWordFactors;
    const int8_t* end = panel + block.words * kPanelRowBytes;
    // `a` advances in two halves, since an address can add the pitch once or twice to a pointer.
    int64_t pitch = block.a.pitch;
    const uint8_t* upper = block.a.first + row * pitch;
    const uint8_t* lower = upper + 3 * pitch;
    for (const int8_t* b = panel; b != end; b += kPanelRowBytes, upper += 4, lower += 4) {
      TENSPEED_KEEP_RUNNING(upper);
      TENSPEED_KEEP_RUNNING(lower);
      TENSPEED_KEEP_RUNNING(pitch);
      prefetch();
      Integers weights[kVectors];
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = load_weights(b + v * kLanes * kWordFactors);
      TENSPEED_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Integers a = splat_integer(read<int32_t>((r < 3 ? upper : lower) + r % 3 * pitch));
        TENSPEED_UNROLL
        for (int v = 0; v < kVectors; ++v) add_products(sums[r][v], a, weights[v]);
      }
    }
#endif

    if (block.row_sums != nullptr) {
      for_each_sum([&](Integers& sum, int64_t r, int64_t c) TENSPEED_INLINE_LAMBDA {
        sum -= splat_integer(block.row_sums[r]) * load_words(block.weight_zeros + c);
      });
    }
    if (const float* scales = block.scales) {
      for_each_sum([&](Integers& sum, int64_t, int64_t c)
                       TENSPEED_INLINE_LAMBDA { sum = hn::BitCast(kInts, to_floats(sum) * load(scales + c)); });
    }
    const RowsOf<float> target = block.c;
    for_each_sum([&](Integers& sum, int64_t r, int64_t c)
                     TENSPEED_INLINE_LAMBDA { store(hn::BitCast(kFloats, sum), target.first + r * target.pitch + c); });
  }
  strip.ahead = ahead;
}

template <bool kIsCentred, int kVectors = kTileVectors>
HWY_INLINE void run_narrowest_strip(const IntegerBlock& block, int64_t rows, Strip& strip) {
  if constexpr (kVectors > 1) {
    if (block.columns - strip.column <= (kVectors - 1) * kLanes) {
      return run_narrowest_strip<kIsCentred, kVectors - 1>(block, rows, strip);
    }
  }
  static constexpr void (*kStrips[])(const IntegerBlock&, Strip&) = {
      run_strip<1, kVectors, kIsCentred>, run_strip<2, kVectors, kIsCentred>, run_strip<3, kVectors, kIsCentred>,
      run_strip<4, kVectors, kIsCentred>, run_strip<5, kVectors, kIsCentred>, run_strip<6, kVectors, kIsCentred>};
  kStrips[rows - 1](block, strip);
}

}  // namespace

void sum_products(const IntegerBlock& block) {
  constexpr int64_t kLineBytes = 64;
  const int64_t tiles = (block.rows + kTileRows - 1) / kTileRows * ((block.columns + kPanelWidth - 1) / kPanelWidth);
  const int64_t steps = tiles * (TENSPEED_IN_SEGMENTS ? block.words * kWordFactors / kSegmentDepth : block.words);
  Strip strip{.ahead = block.next_b != nullptr ? block.next_b : block.b,
              .ahead_step = smaller((block.next_b_count + steps - 1) / steps, kLineBytes)};
  for (; strip.column < block.columns; strip.column += kPanelWidth) {
    for (strip.row = 0; strip.row < block.rows;) {
      const int64_t rows = smaller(block.rows - strip.row, kTileRows);
      strip.count = rows == kTileRows ? (block.rows - strip.row) / kTileRows : 1;
      (block.is_centred ? run_narrowest_strip<TENSPEED_IN_SEGMENTS != 0> : run_narrowest_strip<false>)(block, rows,
                                                                                                       strip);
      strip.row += strip.count * rows;
    }
  }
}

#if !TENSPEED_IN_SEGMENTS
void arrange_rows(RowsOf<const uint8_t> source, RowsOf<uint8_t> target, int64_t rows, int64_t columns,
                  const SegmentLimit* /*limits*/, bool /*centres*/) {
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* __restrict from = source.first + row * source.pitch;
    auto* __restrict to = reinterpret_cast<uint16_t*>(target.first + row * target.pitch);
    for (int64_t i = 0; i < columns; ++i) to[i] = from[i];
  }
}
#endif

void sum_rows(RowsOf<const uint8_t> source, int64_t rows, int64_t columns, int32_t* sums) {
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* from = source.first + row * source.pitch;
    Integers lanes = hn::Zero(kInts);
    int64_t i = 0;
    for (; kLanes > 1 && i + 4 * kLanes <= columns; i += 4 * kLanes) {
      add_byte_products(lanes, load_words(from + i), splat_integer(0x01010101));
    }
    auto sum = static_cast<uint32_t>(hn::GetLane(hn::SumOfLanes(kInts, lanes)));
    for (; i < columns; ++i) sum += from[i];
    sums[row] = static_cast<int32_t>(sum);
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
