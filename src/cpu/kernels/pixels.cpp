// Kernels that combine channels-last pixels into one.

#include "cpu/kernels/batch.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

/// Each row is combined on its own first, which keeps the rounding of a large sum small.
template <class Combine>
HWY_INLINE void reduce_patch(const PixelPatch patch, float identity, float scale, float* output, Combine combine) {
  for_each_batch(patch.channels, [&](int64_t channel, auto access) TENSPEED_INLINE_LAMBDA {
    typename decltype(access)::Values total = identity;
    for (int64_t row = 0; row < patch.rows; ++row) {
      const float* pixel = patch.first + row * patch.row_step + channel;
      auto of_row = access.load(pixel);
      for (int64_t column = 1; column < patch.columns; ++column) {
        of_row = combine(of_row, access.load(pixel + column * patch.column_step));
      }
      total = combine(total, of_row);
    }
    access.store(total * scale, output + channel);
  });
}

}  // namespace

void patch_max(const PixelPatch& patch, float* output) {
  reduce_patch(patch, -kInfinity, 1, output, [](auto a, auto b) TENSPEED_INLINE_LAMBDA { return maximum(a, b); });
}

void patch_sum(const PixelPatch& patch, float scale, float* output) {
  reduce_patch(patch, 0, scale, output, [](auto a, auto b) TENSPEED_INLINE_LAMBDA { return a + b; });
}

void weighted_sum(const float* const* pixels, const float* weights, int64_t count, int64_t channels, float* output) {
  for_each_batch(channels, [&](int64_t channel, auto access) TENSPEED_INLINE_LAMBDA {
    auto sum = access.load(pixels[0] + channel) * weights[0];
    for (int64_t i = 1; i < count; ++i) sum = multiply_add(access.load(pixels[i] + channel), weights[i], sum);
    access.store(sum, output + channel);
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
