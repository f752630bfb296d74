#pragma once

// Exact products of bytes on AVX2. Its product of bytes saturates, and widening each one halves the speed. But the rows
// of real models lie close around their mean, so close that 16 bits hold the sum of eight products. So a tile's rows
// are cut into segments, and each is proved narrow enough for that, or else widened.
//
// The instruction wants one unsigned factor. Rows that lie near zero are that factor. Others are centred, and then the
// weights have 128 added, and each sum starts at what makes up for that.

#include "cpu/kernels/integers.h"

namespace tenspeed::cpu::avx2 {

constexpr int kSegmentWords = kSegmentDepth / kWordFactors;
constexpr int64_t kSegmentWeightBytes = kSegmentDepth * kPanelWidth;

/// Where a row's element is in a vector that was reduced from pairs of rows.
constexpr int place_of(int row) { return row % 2 * 4 + row / 2; }

/// One segment, or two neighbours that are narrow even together. Each lane of 16 bits sums half of their factors: the
/// first two of each word, or the last two.
template <int kCount>
struct NarrowSegments {
  int32_t factors[kCount][kTileRows][kSegmentWords];  ///< bytes
  int32_t starts[7];                                  ///< if centred: for both halves, by `place_of`
  int32_t index;
};

struct WideSegment {
  int32_t factors[2][kTileRows][kSegmentWords];  ///< the even ones and the odd ones, of 16 bits
  int64_t index;
};

/// The start of a tile's room. The pairs follow it, and the wide segments end where the room does.
struct SegmentedTile {
  int32_t wide_starts[8];  ///< by `place_of`
  const NarrowSegments<2>* pairs_end;
  const NarrowSegments<1>* singles;
  const NarrowSegments<1>* singles_end;
  const WideSegment* wide;
  const WideSegment* wide_end;
  int32_t centre;  ///< what was taken from each byte
  int32_t unused[5];
};
static_assert(sizeof(SegmentedTile) <= kTileRows * kSegmentedRowHeaderBytes);
static_assert(sizeof(NarrowSegments<2>) / 2 + sizeof(WideSegment) <= kTileRows * kSegmentedRowBytesEach);

// The order and the registers are fixed, since all 16 are taken.
HWY_INLINE void add_narrow_products(__m256i& sums, __m256i unsigned_bytes, __m256i signed_bytes) {
  __m256i products;
  asm volatile("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0"
               : "+x"(sums), "=&x"(products)
               : "x"(unsigned_bytes), "x"(signed_bytes));
}
HWY_INLINE void add_wide_products(__m256i& sums, __m256i weights, __m256i factors) {
  __m256i products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(weights), "x"(factors));
}
HWY_INLINE __m256i broadcast_now(const int32_t& word) {
  __m256i lanes;
  asm volatile("vpbroadcastd %1, %0" : "=x"(lanes) : "m"(word));
  return lanes;
}

template <bool kIsCentred, int kRows, int kVectors, int kCount>
HWY_INLINE void add_segment(Integers (&sums)[kRows][kVectors], const NarrowSegments<kCount>& segment,
                            const int8_t* panel) {
  static constexpr int32_t kOnes = 0x00010001;
  const int8_t* b = panel + segment.index * kSegmentWeightBytes;
  __m256i halves[kRows][kVectors];
  TENSPEED_UNROLL
  for (int word = 0; word < kCount * kSegmentWords; ++word) {
    Integers weights[kVectors];
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = load_words(b + (word * kPanelWidth + v * kLanes) * kWordFactors);
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const __m256i factors = broadcast_now(segment.factors[word / kSegmentWords][r][word % kSegmentWords]);
      const __m256i start = kIsCentred && word == 0 ? broadcast_now(segment.starts[place_of(r)]) : factors;
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const __m256i first = kIsCentred ? weights[v].raw : factors;
        const __m256i second = kIsCentred ? factors : weights[v].raw;
        if (word > 0) {
          add_narrow_products(halves[r][v], first, second);
        } else if (kIsCentred) {
          asm volatile("vpmaddubsw %2, %1, %0; vpaddw %3, %0, %0"
                       : "=&x"(halves[r][v])
                       : "x"(first), "x"(second), "x"(start));
        } else {
          asm volatile("vpmaddubsw %2, %1, %0" : "=x"(halves[r][v]) : "x"(first), "x"(second));
        }
      }
    }
  }
  const __m256i ones = broadcast_now(kOnes);
  TENSPEED_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kRows * kVectors <= 6) {
        add_wide_products(sums[r][v].raw, halves[r][v], ones);
      } else {
        asm volatile("vpmaddwd %2, %0, %0; vpaddd %1, %0, %0; vmovdqu %0, %1"
                     : "+x"(halves[r][v]), "+m"(sums[r][v].raw)
                     : "x"(ones));
      }
    }
  }
}

template <bool kIsCentred, int kRows, int kVectors>
HWY_INLINE void add_segment(Integers (&sums)[kRows][kVectors], const WideSegment& segment, const int8_t* panel) {
  static constexpr int32_t kLowBytes = 0x00FF00FF;
  const int8_t* b = panel + segment.index * kSegmentWeightBytes;
  TENSPEED_UNROLL
  for (int step = 0; step < 2 * kSegmentWords; ++step) {
    __m256i weights[kVectors];
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      TENSPEED_KEEP_RUNNING(b);
      const __m256i bytes = load_words(b + (step / 2 * kPanelWidth + v * kLanes) * kWordFactors).raw;
      if constexpr (kIsCentred) {
        weights[v] = step % 2 == 0 ? bytes & broadcast_now(kLowBytes) : _mm256_srli_epi16(bytes, 8);
      } else {
        weights[v] = _mm256_srai_epi16(step % 2 == 0 ? _mm256_slli_epi16(bytes, 8) : bytes, 8);
      }
    }
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const __m256i factors = broadcast_now(segment.factors[step % 2][r][step / 2]);
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) add_wide_products(sums[r][v].raw, weights[v], factors);
    }
  }
}

/// Adds the products of the tile at `a` with a panel. Calls `prefetch()` once for each segment.
template <bool kIsCentred, int kRows, int kVectors, class Prefetch>
HWY_INLINE void add_segments(Integers (&sums)[kRows][kVectors], const uint8_t* a, const int8_t* panel,
                             const int32_t* column_sums, const Prefetch& prefetch) {
  const auto* tile = reinterpret_cast<const SegmentedTile*>(a);
  const auto for_each_sum = [&](const auto& visit) TENSPEED_INLINE_LAMBDA {
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      TENSPEED_UNROLL
      for (int r = 0; r < kRows; ++r) visit(r, v);
    }
  };
  // A copy, so that only this one has to be in memory.
  Integers totals[kRows][kVectors];
  for_each_sum([&](int r, int v) TENSPEED_INLINE_LAMBDA {
    totals[r][v] = sums[r][v];
    if constexpr (kIsCentred) totals[r][v] += splat_integer(tile->centre) * load_words(column_sums + v * kLanes);
  });
  for (const auto* pair = reinterpret_cast<const NarrowSegments<2>*>(tile + 1); pair != tile->pairs_end; ++pair) {
    prefetch();
    prefetch();
    add_segment<kIsCentred>(totals, *pair, panel);
  }
  for (const NarrowSegments<1>* single = tile->singles; single != tile->singles_end; ++single) {
    prefetch();
    add_segment<kIsCentred>(totals, *single, panel);
  }
  for_each_sum([&](int r, int v) TENSPEED_INLINE_LAMBDA { sums[r][v] = totals[r][v]; });
  if (kIsCentred && tile->wide != tile->wide_end) {
    for_each_sum([&](int r, int v)
                     TENSPEED_INLINE_LAMBDA { sums[r][v] += splat_integer(tile->wide_starts[place_of(r)]); });
  }
  for (const WideSegment* wide = tile->wide_end; wide != tile->wide;) {
    prefetch();
    add_segment<kIsCentred>(sums, *--wide, panel);
  }
}

}  // namespace tenspeed::cpu::avx2
