// Products of bytes on AMX.

#include "cpu/kernels/integers.h"
#include "cpu/kernels/x86/tiles.h"

namespace tenspeed::cpu::avx512 {
namespace {

template <bool kHasRowSums, bool kHasScales>
void finish_sums(const IntegerBlock& block) {
  const RowsOf<float> c = block.c;
  for (int64_t column = 0; column < block.columns; column += kLanes) {
    const Integers offsets = load_words(block.offsets + column);
    const Integers zeros = kHasRowSums ? load_words(block.weight_zeros + column) : offsets;
    const Vector scales = kHasScales ? load(block.scales + column) : zero();
    for (int64_t row = 0, rows = block.rows; row < rows; ++row) {
      float* place = c.first + row * c.pitch + column;
      Integers sum = load_words(place) + offsets;
      if constexpr (kHasRowSums) sum -= splat_integer(block.row_sums[row]) * zeros;
      store(kHasScales ? to_floats(sum) * scales : hn::BitCast(kFloats, sum), place);
    }
  }
}

/// Up to 32 rows from `first` on. The last 16 may overlap the others, so that no tile reaches past the block.
void sum_rows_on_tiles(const IntegerBlock& block, int64_t first, int64_t rows, Prefetcher& ahead) {
  const int64_t last = first + rows - kSide;
  const int64_t pitch = block.a.pitch;
  const uint8_t* upper = block.a.first + first * pitch;
  const uint8_t* lower = block.a.first + last * pitch;
  // Likewise the last step ends with the depth, and has zeros for the words that were summed already.
  const int64_t rest = block.words % kSide;
  HWY_ALIGN uint8_t ends[2 * kSide][kTileRowBytes];
  for (int64_t row = 0; row < 2 * kSide && rest > 0; ++row) {
    const uint8_t* end = (row < kSide ? upper : lower) + row % kSide * pitch + block.words * kWordFactors;
    _mm512_store_si512(ends[row], _mm512_maskz_loadu_epi32(0xFFFF << (kSide - rest), end - kTileRowBytes));
  }
  for (int64_t column = 0; column < block.columns; column += 2 * kSide) {
    const char* weights = reinterpret_cast<const char*>(block.b) + column / kPanelWidth * block.words * kPanelRowBytes +
                          column % kPanelWidth * kWordFactors;
    with_sums<Factors::Bytes>(rows, block.columns - column, [&](const auto& sums) TENSPEED_INLINE_LAMBDA {
      for (int64_t word = 0; word + kSide <= block.words; word += kSide) {
        sums.add(upper + word * kWordFactors, lower + word * kWordFactors, pitch, weights + word * kPanelRowBytes);
        ahead.advance();
      }
      if (rest > 0) sums.add(ends[0], ends[kSide], kTileRowBytes, weights + (block.words - kSide) * kPanelRowBytes);
      sums.store(block.c.first + first * block.c.pitch + column, block.c.first + last * block.c.pitch + column,
                 block.c.pitch);
    });
  }
}

}  // namespace

void sum_products_on_tiles(const IntegerBlock& block) {
  if (block.rows < kSide || block.words < kSide) return sum_products(block);
  constexpr int64_t kSpan = 2 * kSide;
  Prefetcher ahead(block.next_b, block.next_b_count,
                   (block.rows + kSpan - 1) / kSpan * ((block.columns + kSpan - 1) / kSpan) * (block.words / kSide));
  {
    const TilesInUse tiles;
    for (int64_t row = 0; row < block.rows; row += kSpan) {
      const int64_t first = smaller(row, block.rows - kSide);
      sum_rows_on_tiles(block, first, smaller(block.rows - first, kSpan), ahead);
    }
  }
  if (block.row_sums != nullptr)
    return (block.scales != nullptr ? finish_sums<true, true> : finish_sums<true, false>)(block);
  (block.scales != nullptr ? finish_sums<false, true> : finish_sums<false, false>)(block);
}

}  // namespace tenspeed::cpu::avx512
