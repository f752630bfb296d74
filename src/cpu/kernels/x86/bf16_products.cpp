// Products of bfloat16 factors with float32 sums, on AVX512_BF16. Two factors take the place of one float.

#include "cpu/kernels/gemm_block.h"

namespace tenspeed::cpu::avx512 {

template <>
HWY_INLINE void accumulate_pairs<Rows::PackedPairs>(Vector& sum, Vector a, Vector b) {
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
}

namespace {

static_assert(2 * kPackedRun == kLanes);

/// Rounds to the nearest, with ties to even.
HWY_INLINE __m256i narrow(Vector values) { return reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(values.raw)); }

void pack_weight_pairs(const void* source, int64_t depth_stride, int64_t column_stride, int64_t depth, int64_t columns,
                       float* target, int64_t panel_stride) {
  HWY_ALIGN float floats[kLanes * kPanelWidth];
  const auto low_halves = [&](int64_t place) { return _mm512_cvtepu16_epi32(narrow(load(floats + place))); };
  for (int64_t first = 0; first < depth; first += kLanes) {
    for (int64_t column = 0; column < columns; column += kPanelWidth) {
      if (depth - first < kLanes) __builtin_memset(floats, 0, sizeof floats);
      pack(static_cast<const char*>(source) + (first * depth_stride + column * column_stride) * sizeof(float),
           depth_stride, column_stride, smaller(kLanes, depth - first), smaller(kPanelWidth, columns - column), floats,
           0);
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

}  // namespace

constinit const PairProducts kBf16Products{pack_weight_pairs, pack_row_pairs, multiply_block<Rows::PackedPairs>};

}  // namespace tenspeed::cpu::avx512
