// Products of bfloat16 factors with float32 sums, on AVX512_BF16 and on AMX. Two factors take the place of one float.

#include "cpu/kernels/gemm_block.h"
#include "cpu/kernels/x86/tiles.h"

namespace tenspeed::cpu::avx512 {

template <>
HWY_INLINE void accumulate_pairs<Rows::PackedPairs>(Vector& sum, Vector a, Vector b) {
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
}

namespace {

static_assert(2 * kPackedRun == kLanes);

/// Rounds to the nearest, with ties to even.
HWY_INLINE __m256i narrow(Vector values) { return reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(values.raw)); }

template <int64_t kDepthUnit>
void pack_weight_pairs(const void* source, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns,
                       float* target, int64_t panel_stride) {
  HWY_ALIGN float floats[kLanes * kPanelWidth];
  const auto low_halves = [&](int64_t place) { return _mm512_cvtepu16_epi32(narrow(load(floats + place))); };
  for (int64_t first = 0; first < depth || first % kDepthUnit != 0; first += kLanes) {
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      if (depth - first < kLanes) __builtin_memset(floats, 0, sizeof floats);
      if (first < depth) {
        pack(static_cast<const char*>(source) + (first * depth_stride + column * column_stride) * sizeof(float),
             depth_stride, column_stride, smaller(kLanes, depth - first), smaller(kPanelWidth, columns - column),
             floats, 0);
      }
      float* pairs = target + column / kPanelWidth * panel_stride + first / 2 * kPanelWidth;
      for (int64_t i = 0; i < kPackedRun * kPanelWidth; i += kLanes) {
        const int64_t even = i + i / kPanelWidth * kPanelWidth;
        _mm512_storeu_si512(pairs + i, low_halves(even) | _mm512_slli_epi32(low_halves(even + kPanelWidth), 16));
      }
    }
  }
}

void pack_row_pairs(const GemmBlock& block, float* target) {
  auto* to = reinterpret_cast<__m256i*>(target);
  for_each_tile_of_rows(block, [&](const float* const* sources, int64_t rows) {
    for_each_vector(block.depth, [&](int64_t k, auto access) TENSPEED_INLINE_LAMBDA {
      for (int64_t r = 0; r < rows; ++r) _mm256_storeu_si256(to++, narrow(access.load(sources[r] + k)));
    });
  });
}

constexpr int64_t kTileDepth = 2 * kSide;

/// Groups of 16 rows, and in each, one tile after another. A last, lower tile is read with whatever follows it, which
/// only changes sums that are not used. There is room for that, as tasks are sized in whole tiles.
void pack_row_tiles(const GemmBlock& block, float* target) {
  const int64_t steps = (block.depth + kTileDepth - 1) / kTileDepth;
  const int64_t rest = block.depth % kTileDepth;
  const uint32_t last = (uint32_t{1} << rest) - 1;
  for (int64_t first = 0; first < block.rows; first += kSide) {
    const int64_t rows = smaller(block.rows - first, kSide);
    for (int64_t tap = 0; tap < block.taps; ++tap, target += steps * rows * kSide) {
      for (int64_t r = 0; r < rows; ++r) {
        const int64_t place = (first + r) * block.a_pitch;
        const float* from = block.a_rows != nullptr ? block.a_rows[place + tap] + block.a_offset : block.a + place;
        float* to = target + r * kSide;
        const auto put = [&](__m512 low, __m512 high) TENSPEED_INLINE_LAMBDA {
          _mm512_storeu_si512(to, reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low)));
        };
        for (const float* end = from + block.depth - rest; from != end; from += kTileDepth, to += rows * kSide) {
          put(_mm512_loadu_ps(from), _mm512_loadu_ps(from + kLanes));
        }
        if (rest > 0) put(_mm512_maskz_loadu_ps(last, from), _mm512_maskz_loadu_ps(last >> kLanes, from + kLanes));
      }
    }
  }
}

void multiply_on_tiles(const GemmBlock& block) {
  constexpr int64_t kSpan = 2 * kSide;
  const TilesInUse tiles;
  const int64_t steps = block.depth / kSide;
  const int64_t steps_in_panel = (block.rows + kSpan - 1) / kSpan * 2 * steps;
  Prefetcher input(block.next_a, block.next_a_count * sizeof(float),
                   steps_in_panel * ((block.columns + kPanelWidth - 1) / kPanelWidth));
  HWY_ALIGN float results[kSpan * kPanelWidth];
  for (int64_t column = 0; column < block.columns; column += kPanelWidth) {
    const int64_t columns = smaller(block.columns - column, kPanelWidth);
    const float* panel = block.b + column / kPanelWidth * block.panel_stride;
    Prefetcher weights(column + kPanelWidth < block.columns ? panel + block.panel_stride : block.next_b,
                       block.depth * kPanelRowBytes, steps_in_panel);
    for (int64_t row = 0; row < block.rows; row += kSpan) {
      const int64_t rows = smaller(block.rows - row, kSpan);
      const float* upper = block.a + row * block.depth;
      const float* lower = upper + kSide * block.depth;
      const int64_t upper_step = smaller(rows, kSide) * kSide;
      const int64_t lower_step = (rows - kSide) * kSide;
      for (int64_t half = 0; half < columns; half += kSpan) {
        with_sums<Factors::Bfloats>(rows, columns - half, [&](const auto& sums) TENSPEED_INLINE_LAMBDA {
          for (int64_t step = 0; step < steps; ++step) {
            sums.add(upper + step * upper_step, lower + step * lower_step, kTileRowBytes,
                     reinterpret_cast<const char*>(panel + step * kSide * kPanelWidth + half));
            weights.advance();
            input.advance();
          }
          sums.store(results + half, results + kSide * kPanelWidth + half, kPanelWidth);
        });
      }
      float* c = block.c + row * block.c_pitch + column;
      if (block.accumulate) {
        finish(results, kPanelWidth, results, kPanelWidth, rows, columns,
               {.residual = c, .residual_pitch = block.c_pitch});
      }
      finish(results, kPanelWidth, c, block.c_pitch, rows, columns, shifted(block.epilogue, row, column));
    }
  }
}

}  // namespace

constinit const PairProducts kBf16Products{pack_weight_pairs<kLanes>, pack_row_pairs,
                                           multiply_block<Rows::PackedPairs>};
constinit const PairProducts kBf16Tiles{pack_weight_pairs<kTileDepth>, pack_row_tiles, multiply_on_tiles};

}  // namespace tenspeed::cpu::avx512
