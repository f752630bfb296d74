// Kernels that combine channels-last pixels into one.

#include "cpu/kernels/batch.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

/// Combines `term(value, channel, access)` over the pixels. Each row is combined on its own first, which keeps the
/// rounding of a large sum small.
template <class Term, class Combine>
HWY_INLINE void reduce_patch(const PixelPatch patch, float identity, float scale, float* output, Term term,
                             Combine combine) {
  for_each_batch(patch.channels, [&](int64_t channel, auto access) TENSPEED_INLINE_LAMBDA {
    typename decltype(access)::Values total = identity;
    for (int64_t row = 0; row < patch.rows; ++row) {
      const float* pixel = patch.first + row * patch.row_step + channel;
      auto of_row = term(access.load(pixel), channel, access);
      for (int64_t column = 1; column < patch.columns; ++column) {
        of_row = combine(of_row, term(access.load(pixel + column * patch.column_step), channel, access));
      }
      total = combine(total, of_row);
    }
    access.store(total * scale, output + channel);
  });
}

constexpr auto kItself = [](auto value, int64_t /*channel*/, auto /*access*/) TENSPEED_INLINE_LAMBDA { return value; };
constexpr auto kAdd = [](auto a, auto b) TENSPEED_INLINE_LAMBDA { return a + b; };

}  // namespace

void patch_max(const PixelPatch& patch, float* output) {
  reduce_patch(patch, -kInfinity, 1, output, kItself,
               [](auto a, auto b) TENSPEED_INLINE_LAMBDA { return maximum(a, b); });
}

void patch_sum(const PixelPatch& patch, float scale, float* output) {
  reduce_patch(patch, 0, scale, output, kItself, kAdd);
}

void patch_sum_of_squares(const PixelPatch& patch, const float* centre, float scale, float* output) {
  const auto square = [=](auto value, int64_t channel, auto access) TENSPEED_INLINE_LAMBDA {
    const auto distance = value - access.load(centre + channel);
    return distance * distance;
  };
  reduce_patch(patch, 0, scale, output, square, kAdd);
}

void weighted_sum(const float* const* pixels, const float* weights, int64_t count, int64_t channels, float* output) {
  for_each_batch(channels, [&](int64_t channel, auto access) TENSPEED_INLINE_LAMBDA {
    auto sum = access.load(pixels[0] + channel) * weights[0];
    for (int64_t i = 1; i < count; ++i) sum = multiply_add(access.load(pixels[i] + channel), weights[i], sum);
    access.store(sum, output + channel);
  });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
