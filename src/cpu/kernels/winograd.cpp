// The transforms of F(2, 3), at the points 0, 1, -1 and infinity, and of F(4, 3), which adds 2 and -2. With stride 2,
// the even inputs and outer taps go through F(4, 2), at 0, 1, -1, 2 and infinity, and the four odd inputs meet the
// middle tap as they are. Each is applied down the columns of a tile and then along its rows.

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

HWY_INLINE void weights_1d(const Vector (&g)[3], Vector (&u)[4]) {
  const Vector ends = g[0] + g[2];
  u[0] = g[0];
  u[1] = (ends + g[1]) * splat(0.5F);
  u[2] = (ends - g[1]) * splat(0.5F);
  u[3] = g[2];
}

HWY_INLINE void weights_1d(const Vector (&g)[3], Vector (&u)[6]) {
  const Vector at_one = g[0] + g[2];
  const Vector at_two = hn::MulAdd(g[2], splat(4), g[0]);
  u[0] = g[0] * splat(1.0F / 4);
  u[1] = (at_one + g[1]) * splat(-1.0F / 6);
  u[2] = (at_one - g[1]) * splat(-1.0F / 6);
  u[3] = hn::MulAdd(g[1], splat(2), at_two) * splat(1.0F / 24);
  u[4] = hn::NegMulAdd(g[1], splat(2), at_two) * splat(1.0F / 24);
  u[5] = g[2];
}

HWY_INLINE void strided_weights_1d(const Vector (&g)[3], Vector (&u)[6]) {
  u[0] = g[0] * splat(0.5F);
  u[1] = (g[0] + g[2]) * splat(-0.5F);
  u[2] = (g[2] - g[0]) * splat(1.0F / 6);
  u[3] = hn::MulAdd(g[2], splat(2), g[0]) * splat(1.0F / 6);
  u[4] = g[2];
  u[5] = g[1];
}

HWY_INLINE void input_1d(const Vector (&d)[4], Vector (&v)[4]) {
  v[0] = d[0] - d[2];
  v[1] = d[1] + d[2];
  v[2] = d[2] - d[1];
  v[3] = d[3] - d[1];
}

HWY_INLINE void input_1d(const Vector (&d)[6], Vector (&v)[6]) {
  const Vector four = splat(4);
  const Vector even_at_one = hn::NegMulAdd(four, d[2], d[4]);
  const Vector odd_at_one = hn::NegMulAdd(four, d[1], d[3]);
  const Vector even_at_two = d[4] - d[2];
  const Vector odd_at_two = d[3] - d[1];
  v[0] = hn::MulAdd(four, d[0] - d[2], even_at_two);
  v[1] = even_at_one + odd_at_one;
  v[2] = even_at_one - odd_at_one;
  v[3] = hn::MulAdd(splat(2), odd_at_two, even_at_two);
  v[4] = hn::NegMulAdd(splat(2), odd_at_two, even_at_two);
  v[5] = hn::NegMulAdd(four, odd_at_two, d[5] - d[3]);
}

HWY_INLINE void input_1d(const Vector (&d)[9], Vector (&v)[9]) {
  const Vector two = splat(2);
  const Vector last_pair = d[6] - d[4];
  v[3] = d[6] - d[2];
  v[0] = hn::MulAdd(two, d[0] - d[4], v[3]);
  v[1] = hn::NegMulAdd(two, d[2], last_pair);
  v[2] = hn::MulAdd(two, d[2] - d[4], last_pair);
  v[4] = hn::NegMulAdd(two, v[3], d[8] - d[4]);
  TENSPEED_UNROLL
  for (int i = 0; i < 4; ++i) v[5 + i] = d[2 * i + 1];
}

HWY_INLINE void output_1d(const Vector (&m)[4], Vector (&y)[2]) {
  y[0] = m[0] + m[1] + m[2];
  y[1] = m[1] - m[2] + m[3];
}

HWY_INLINE void output_1d(const Vector (&m)[6], Vector (&y)[4]) {
  const Vector even_at_one = m[1] + m[2];
  const Vector odd_at_one = m[1] - m[2];
  const Vector even_at_two = m[3] + m[4];
  const Vector odd_at_two = m[3] - m[4];
  y[0] = m[0] + even_at_one + even_at_two;
  y[1] = hn::MulAdd(splat(2), odd_at_two, odd_at_one);
  y[2] = hn::MulAdd(splat(4), even_at_two, even_at_one);
  y[3] = hn::MulAdd(splat(8), odd_at_two, odd_at_one) + m[5];
}

HWY_INLINE void output_1d(const Vector (&m)[9], Vector (&y)[4]) {
  const Vector even_at_one = m[1] + m[2];
  const Vector odd_at_one = m[1] - m[2];
  y[0] = m[0] + even_at_one + (m[3] + m[5]);
  y[1] = hn::MulAdd(splat(2), m[3], odd_at_one + m[6]);
  y[2] = hn::MulAdd(splat(4), m[3], even_at_one + m[7]);
  y[3] = hn::MulAdd(splat(8), m[3], odd_at_one + (m[4] + m[8]));
}

/// `read(row, column)` is called column by column, and `write(row, column, value)` row by row.
template <int kFrom, int kTo, void (*kTransform)(const Vector (&)[kFrom], Vector (&)[kTo]), class Read, class Write>
HWY_INLINE void transform_2d(const Read& read, const Write& write) {
  Vector halfway[kTo][kFrom];
  TENSPEED_UNROLL
  for (int column = 0; column < kFrom; ++column) {
    Vector from[kFrom];
    Vector to[kTo];
    TENSPEED_UNROLL
    for (int row = 0; row < kFrom; ++row) from[row] = read(row, column);
    kTransform(from, to);
    TENSPEED_UNROLL
    for (int row = 0; row < kTo; ++row) halfway[row][column] = to[row];
  }
  TENSPEED_UNROLL
  for (int row = 0; row < kTo; ++row) {
    Vector to[kTo];
    kTransform(halfway[row], to);
    TENSPEED_UNROLL
    for (int column = 0; column < kTo; ++column) write(row, column, to[column]);
  }
}

template <class Pointer>
HWY_INLINE Pointer advance(Pointer& pointer, int64_t step) {
  TENSPEED_KEEP_RUNNING(pointer);
  Pointer current = pointer;
  pointer += step;
  return current;
}

}  // namespace

// A tile's points are stored by rows after the weights' and the input's transform. The output's transform reads them in
// that order, which to it is by columns, so it sees the tile transposed and writes it transposed back.

template <int kTile, int kStride>
void WinogradTransforms<kTile, kStride>::weights(const float* taps, int64_t tap_stride, float* points,
                                                 int64_t point_stride, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    float* point = points + i;
    const auto read = [&](int row, int column)
                          TENSPEED_INLINE_LAMBDA { return load(taps + (row * 3 + column) * tap_stride + i); };
    const auto write = [&](int, int, Vector value)
                           TENSPEED_INLINE_LAMBDA { store(value, advance(point, point_stride)); };
    if constexpr (kStride == 1) {
      transform_2d<3, kTile + 2, weights_1d>(read, write);
    } else {
      transform_2d<3, kTile + 2, strided_weights_1d>(read, write);
    }
  }
}

template <int kTile, int kStride>
void WinogradTransforms<kTile, kStride>::input(const float* const* pixels, int64_t channels, float* points,
                                               int64_t point_stride) {
  constexpr int kSide = (kTile - 1) * kStride + 3;
  for_each_vector(channels, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    float* point = points + i;
    transform_2d<kSide, kSide, input_1d>(
        [&](int row, int column) TENSPEED_INLINE_LAMBDA { return access.load(pixels[row * kSide + column] + i); },
        [&](int, int, Vector value) TENSPEED_INLINE_LAMBDA { store(value, advance(point, point_stride)); });
  });
}

template <int kTile, int kStride>
void WinogradTransforms<kTile, kStride>::output(const float* points, int64_t point_stride, const PixelPatch& output,
                                                const Epilogue& epilogue, int64_t residual_row_step) {
  constexpr int64_t kChannels = 64;
  HWY_ALIGN float tile[kTile][kTile][kChannels];
  for (int64_t first = 0; first < output.channels; first += kChannels) {
    const int64_t channels = smaller(kChannels, output.channels - first);
    for (int64_t i = 0; i < channels; i += kLanes) {
      const float* point = points + first + i;
      transform_2d<(kTile - 1) * kStride + 3, kTile, output_1d>(
          [&](int, int) TENSPEED_INLINE_LAMBDA { return load(advance(point, point_stride)); },
          [&](int column, int row, Vector value) TENSPEED_INLINE_LAMBDA { store(value, &tile[row][column][i]); });
    }
    for (int64_t row = 0; row < output.rows; ++row) {
      Epilogue of_row = shifted(epilogue, 0, first);
      if (of_row.residual != nullptr) of_row.residual += row * residual_row_step;
      finish(tile[row][0], kChannels, const_cast<float*>(output.first) + row * output.row_step + first,
             output.column_step, output.columns, channels, of_row);
    }
  }
}

template struct WinogradTransforms<2, 1>;
template struct WinogradTransforms<4, 1>;
template struct WinogradTransforms<4, 2>;

}  // namespace tenspeed::cpu::TENSPEED_ISA
