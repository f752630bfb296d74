// Kernels that combine channels-last pixels into one.

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

template <int kCount>
struct Count {
  static constexpr int kValue = kCount;
};

/// Calls `body(channel, access, Count<n>)` for groups of n vectors, four where it can, to hide latency.
template <class Body>
HWY_INLINE void for_each_group(int64_t channels, const Body& body) {
  int64_t i = 0;
  for (; i + 4 * kLanes <= channels; i += 4 * kLanes) body(i, Whole{}, Count<4>{});
  for_each_vector(channels - i,
                  [&](int64_t j, auto access) TENSPEED_INLINE_LAMBDA { body(i + j, access, Count<1>{}); });
}

/// Each row is combined on its own first, which keeps the rounding of a large sum small.
template <class Combine>
HWY_INLINE void reduce_patch(const PixelPatch patch, float identity, float scale, float* output, Combine combine) {
  for_each_group(patch.channels, [&](int64_t channel, auto access, auto count) TENSPEED_INLINE_LAMBDA {
    constexpr int kVectors = decltype(count)::kValue;
    Vector totals[kVectors];
    TENSPEED_UNROLL
    for (Vector& total : totals) total = splat(identity);
    for (int64_t row = 0; row < patch.rows; ++row) {
      const float* pixel = patch.first + row * patch.row_step + channel;
      Vector of_row[kVectors];
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) of_row[v] = access.load(pixel + v * kLanes);
      for (int64_t column = 1; column < patch.columns; ++column) {
        pixel += patch.column_step;
        TENSPEED_UNROLL
        for (int v = 0; v < kVectors; ++v) of_row[v] = combine(of_row[v], access.load(pixel + v * kLanes));
      }
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) totals[v] = combine(totals[v], of_row[v]);
    }
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) access.store(totals[v] * splat(scale), output + channel + v * kLanes);
  });
}

}  // namespace

void patch_max(const PixelPatch& patch, float* output) {
  reduce_patch(patch, -kInfinity, 1, output, [](Vector a, Vector b) TENSPEED_INLINE_LAMBDA { return maximum(a, b); });
}

void patch_sum(const PixelPatch& patch, float scale, float* output) {
  reduce_patch(patch, 0, scale, output, [](Vector a, Vector b) TENSPEED_INLINE_LAMBDA { return a + b; });
}

void weighted_sum(const float* const* pixels, const float* weights, int64_t count, int64_t channels, float* output) {
  for_each_vector(channels, [&](int64_t channel, auto access) TENSPEED_INLINE_LAMBDA {
    Vector sum = access.load(pixels[0] + channel) * splat(weights[0]);
    for (int64_t i = 1; i < count; ++i) sum = hn::MulAdd(access.load(pixels[i] + channel), splat(weights[i]), sum);
    access.store(sum, output + channel);
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
