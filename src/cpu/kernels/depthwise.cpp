#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

// 7 sums, a kernel row of up to 7 weights and an input fill 15 of AVX2's 16 registers.
constexpr int kPixels = 7;

struct Bounds {
  float low = -kInfinity;
  float high = kInfinity;
};

HWY_INLINE const float* weights_of(const DepthwiseRow& row, int64_t channel) {
  return row.weights + channel / kPanelWidth * row.panel_stride + channel % kPanelWidth;
}

HWY_INLINE bool is_inside(int64_t x, int64_t width) { return static_cast<uint64_t>(x) < static_cast<uint64_t>(width); }

/// Sums `kPixels` neighbouring outputs. With the kernel's width and stride known, each input is loaded only once.
template <int kWidth, int kStride, bool kAtBorder, class Access>
HWY_INLINE void sum_pixels(const DepthwiseRow& row, int64_t first_x, int64_t channel, Access access,
                           Vector (&sums)[kPixels]) {
  const float* weights = weights_of(row, channel);
  const int64_t pitch = row.pixel_pitch;
  for (int64_t ky = 0; ky < row.kernel_rows; ++ky) {
    const float* input = row.input + ky * row.row_step + first_x * pitch + channel;
    if constexpr (kWidth == 0) {
      for (int64_t kx = 0; kx < row.kernel_width; ++kx, weights += kPanelWidth) {
        const Vector w = load(weights);
        TENSPEED_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int64_t x = p * row.stride + kx * row.dilation;
          if (kAtBorder && !is_inside(first_x + x, row.input_width)) continue;
          sums[p] = hn::MulAdd(access.load(input + x * pitch), w, sums[p]);
        }
      }
    } else {
      Vector w[kWidth];
      TENSPEED_UNROLL
      for (int kx = 0; kx < kWidth; ++kx, weights += kPanelWidth) w[kx] = load(weights);
      TENSPEED_UNROLL
      for (int x = 0; x < (kPixels - 1) * kStride + kWidth; ++x, input += pitch) {
        TENSPEED_KEEP_RUNNING(input);
        if (kAtBorder && !is_inside(first_x + x, row.input_width)) continue;
        const Vector value = access.load(input);
        TENSPEED_UNROLL
        for (int p = 0; p < kPixels; ++p) {
          const int kx = x - p * kStride;
          if (kx >= 0 && kx < kWidth) accumulate(sums[p], value, w[kx]);
        }
      }
    }
  }
}

template <int kWidth, int kStride, bool kAtBorder>
HWY_NOINLINE void convolve_pixels(const DepthwiseRow& given, int64_t first_output, int64_t count, Bounds bounds) {
  const DepthwiseRow row = given;  // a copy, which the stores cannot alias
  const int64_t first_x = first_output * row.stride - row.pad_left;
  for_each_vector(row.channels, [&](int64_t channel, auto access) TENSPEED_INLINE_LAMBDA {
    Vector sums[kPixels];
    const Vector bias = row.epilogue.bias != nullptr ? access.load(row.epilogue.bias + channel) : zero();
    TENSPEED_UNROLL
    for (Vector& sum : sums) sum = bias;
    sum_pixels<kWidth, kStride, kAtBorder>(row, first_x, channel, access, sums);
    float* output = row.output + first_output * row.output_pitch + channel;
    TENSPEED_UNROLL
    for (int p = 0; p < kPixels; ++p, output += row.output_pitch) {
      if (kAtBorder && p >= count) break;
      access.store(clamp(sums[p], splat(bounds.low), splat(bounds.high)), output);
    }
  });
}

template <int kWidth, int kStride>
void convolve_row(const DepthwiseRow& row) {
  Epilogue rest = row.epilogue;
  rest.bias = nullptr;
  const bool is_done_in_registers = only_clamps(rest) && rest.residual == nullptr;
  Bounds bounds;
  if (is_done_in_registers && rest.activation.kind == Activation::Kind::Relu) bounds.low = 0;
  if (is_done_in_registers && rest.activation.kind == Activation::Kind::Clip)
    bounds = {rest.activation.alpha, rest.activation.beta};
  for (int64_t first = 0; first < row.output_width; first += kPixels) {
    const int64_t count = smaller(kPixels, row.output_width - first);
    const int64_t first_x = first * row.stride - row.pad_left;
    const int64_t last_x = first_x + (kPixels - 1) * row.stride + (row.kernel_width - 1) * row.dilation;
    if (count == kPixels && first_x >= 0 && last_x < row.input_width) {
      convolve_pixels<kWidth, kStride, false>(row, first, count, bounds);
    } else {
      convolve_pixels<kWidth, kStride, true>(row, first, count, bounds);
    }
    if (is_done_in_registers) continue;
    float* output = row.output + first * row.output_pitch;
    finish(output, row.output_pitch, output, row.output_pitch, count, row.channels, shifted(rest, first, 0));
  }
}

}  // namespace

void depthwise(const DepthwiseRow& row) {
  const auto is = [&](int64_t width, int64_t stride) {
    return kLanes > 1 && row.dilation == 1 && row.kernel_width == width && row.stride == stride;
  };
  if (is(3, 1)) return convolve_row<3, 1>(row);
  if (is(3, 2)) return convolve_row<3, 2>(row);
  if (is(5, 1)) return convolve_row<5, 1>(row);
  if (is(5, 2)) return convolve_row<5, 2>(row);
  if (is(7, 1)) return convolve_row<7, 1>(row);
  convolve_row<0, 0>(row);
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
