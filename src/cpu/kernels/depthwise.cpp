#include "cpu/kernels/sums.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

/// Neighbouring outputs of one row.
struct Tile {
  const float* input;    ///< under the first kernel row that is inside, and the first kernel column
  const float* weights;  ///< of that kernel row
  int64_t kernel_rows;   ///< those that are inside
  // How many of the columns that the tile covers are padding.
  int64_t missing_left;
  int64_t missing_right;
};

/// Gives each lane one input of its group. Groups lie within blocks of four lanes, where a shuffle is cheap.
class GroupInput {
 public:
  HWY_INLINE GroupInput(int64_t group_size, int64_t input) {
    const auto lane = hn::Iota(kInts, 0) & hn::Set(kInts, static_cast<int32_t>(4 - group_size));
    bytes_ =
        (lane + hn::Set(kInts, static_cast<int32_t>(input))) * hn::Set(kInts, 0x04040404) + hn::Set(kInts, 0x03020100);
  }
  HWY_INLINE Vector operator()(Vector all) const {
    return hn::BitCast(kFloats, hn::TableLookupBytes(hn::BitCast(kInts, all), bytes_));
  }

 private:
  hn::Vec<decltype(kInts)> bytes_;
};

struct OwnInput {
  HWY_INLINE OwnInput(int64_t /*group_size*/, int64_t /*input*/) {}
  HWY_INLINE Vector operator()(Vector all) const { return all; }
};

/// With the kernel's width and stride known, each input is loaded once. At most half the kernel is over the padding.
template <int kWidth, int kStride, int kPixels, class Load>
HWY_INLINE void add_kernel_row(Sums<kPixels, 1>& sums, const DepthwiseRows& rows, const Tile& tile, const float* input,
                               const float* weights, const Load& load_input) {
  if constexpr (kWidth == 0) {
    const int64_t span = (kPixels - 1) * rows.x.stride + (rows.x.kernel - 1) * rows.x.dilation + 1;
    const bool is_inside = tile.missing_left <= 0 && tile.missing_right <= 0;
    for (int64_t kx = 0; kx < rows.x.kernel; ++kx) {
      const Vector w = load(weights + kx * kPanelWidth);
      TENSPEED_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        const int64_t x = p * rows.x.stride + kx * rows.x.dilation;
        if (!is_inside && (x < tile.missing_left || x >= span - tile.missing_right)) continue;
        accumulate(sums.at[p][0], load_input(input + x * rows.input_pitch), w);
      }
    }
  } else {
    constexpr int kSpan = (kPixels - 1) * kStride + kWidth;
    Vector w[kWidth];
    TENSPEED_UNROLL
    for (int kx = 0; kx < kWidth; ++kx) w[kx] = load(weights + kx * kPanelWidth);
    const auto* base = reinterpret_cast<const char*>(input);
    int64_t bytes = rows.input_pitch * static_cast<int64_t>(sizeof(float));
    TENSPEED_UNROLL
    for (int x = 0; x < kSpan; ++x) {
      // An address can add the pitch once or twice to a pointer.
      if (x % 3 == 0 && x > 0) base += 3 * bytes;
      TENSPEED_KEEP_RUNNING(base);
      TENSPEED_KEEP_RUNNING(bytes);
      if (x < kWidth / 2 && x < tile.missing_left) continue;
      if (kSpan - 1 - x < kWidth / 2 && kSpan - 1 - x < tile.missing_right) continue;
      const Vector value = load_input(reinterpret_cast<const float*>(base + x % 3 * bytes));
      TENSPEED_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        const int kx = x - p * kStride;
        if (kx >= 0 && kx < kWidth) accumulate(sums.at[p][0], value, w[kx]);
      }
    }
  }
}

/// One output row, at least `kPixels` wide: the last tile overlaps the one before it. `row` is the tile at the first
/// pixel of the input.
template <int kWidth, int kStride, int kPixels, class Select, class Access>
HWY_NOINLINE void convolve_row(const DepthwiseRows& rows, const Tile& row, float* row_output, int64_t first_channel,
                               int64_t end_channel, const Activation activation, const Access access) {
  const int64_t group_size = hwy::IsSame<Select, OwnInput>() ? 1 : rows.group_size;
  const int64_t span = (kPixels - 1) * rows.x.stride + (rows.x.kernel - 1) * rows.x.dilation + 1;
  const int64_t row_step = rows.y.dilation * rows.x.input * rows.input_pitch;
  const int64_t weights_step = (kWidth == 0 ? rows.x.kernel : kWidth) * kPanelWidth;
  for (int64_t next = 0; next < rows.x.output; next += kPixels) {
    const int64_t first = smaller(next, rows.x.output - kPixels);
    const int64_t x = first * rows.x.stride - rows.x.pad;
    const Tile tile{row.input + x * rows.input_pitch, row.weights, row.kernel_rows, -x, x + span - rows.x.input};
    float* output = row_output + first * rows.output_pitch;
    for (uint64_t channel = first_channel; channel < static_cast<uint64_t>(end_channel); channel += kLanes) {
      const Vector bias = rows.epilogue.bias != nullptr ? access.load(rows.epilogue.bias + channel) : zero();
      Sums<kPixels, 1> sums{};
      sums.apply([&](Vector, int) TENSPEED_INLINE_LAMBDA { return bias; });
      const float* weights = tile.weights + channel / kPanelWidth * rows.panel_stride + channel % kPanelWidth;
      const float* input = tile.input + channel;
      for (int64_t ky = 0; ky < tile.kernel_rows; ++ky, input += row_step) {
        for (int64_t i = 0; i < group_size; ++i, weights += weights_step) {
          const Select select(group_size, i);
          add_kernel_row<kWidth, kStride>(sums, rows, tile, input, weights,
                                          [&](const float* from)
                                              TENSPEED_INLINE_LAMBDA { return select(access.load(from)); });
        }
      }
      sums.activate(activation);
      sums.beside(output + channel, rows.output_pitch,
                  [&](Vector& sum, float* to) TENSPEED_INLINE_LAMBDA { access.store(sum, to); });
    }
  }
}

template <int kWidth, int kStride, int kPixels, class Select>
void convolve(const DepthwiseRows& rows) {
  Epilogue rest = rows.epilogue;
  rest.bias = nullptr;
  const bool is_done_in_registers = fits_registers(rest) && rest.residual == nullptr;
  const Activation activation = is_done_in_registers ? rest.activation : Activation();
  const int64_t whole = rows.channels / kLanes * kLanes;
  const SlidingAxis& axis = rows.y;
  for (int64_t y = 0; y < axis.output; ++y) {
    int64_t top = y * axis.stride - axis.pad;
    int64_t first = 0;
    int64_t end = axis.kernel;
    while (first < end && top + (end - 1) * axis.dilation >= axis.input) --end;
    for (; first < end && top < 0; ++first) top += axis.dilation;
    const Tile row{.input = rows.input + (first < end ? top : 0) * rows.x.input * rows.input_pitch,
                   .weights = rows.weights + first * rows.group_size * rows.x.kernel * kPanelWidth,
                   .kernel_rows = end - first};
    float* output = rows.output + y * rows.x.output * rows.output_pitch;
    convolve_row<kWidth, kStride, kPixels, Select>(rows, row, output, 0, whole, activation, Whole{});
    if (kLanes > 1 && whole < rows.channels) {
      convolve_row<kWidth, kStride, kPixels, Select>(rows, row, output, whole, rows.channels, activation,
                                                     Partial{rows.channels - whole});
    }
    if (is_done_in_registers) continue;
    finish(output, rows.output_pitch, output, rows.output_pitch, rows.x.output, rows.channels,
           shifted(rest, y * rows.x.output, 0));
  }
}

/// 7 sums, a kernel row of up to 7 weights and an input fill 15 of AVX2's 16 registers. Tiles of 4 are a quarter
/// slower.
template <int kWidth, int kStride, class Select>
void convolve_in_tiles(const DepthwiseRows& rows) {
  const int64_t width = rows.x.output;
  if (width < 4) return convolve<0, 0, 1, Select>(rows);
  if (width < 7 || (width + 3) / 4 * 5 < (width + 6) / 7 * 7) return convolve<kWidth, kStride, 4, Select>(rows);
  convolve<kWidth, kStride, 7, Select>(rows);
}

}  // namespace

void depthwise(const DepthwiseRows& rows) {
  if constexpr (kLanes > 1) {
    const SlidingAxis& x = rows.x;
    const int64_t pad_right = (x.output - 1) * x.stride + x.kernel - x.pad - x.input;
    const auto is = [&](int64_t width, int64_t stride) {
      return x.dilation == 1 && x.kernel == width && x.stride == stride && larger(x.pad, pad_right) <= width / 2;
    };
    if (rows.group_size > 1) {
      if (is(3, 1)) return convolve_in_tiles<3, 1, GroupInput>(rows);
      return convolve_in_tiles<0, 0, GroupInput>(rows);
    }
    if (is(3, 1)) return convolve_in_tiles<3, 1, OwnInput>(rows);
    if (is(3, 2)) return convolve_in_tiles<3, 2, OwnInput>(rows);
    if (is(5, 1)) return convolve_in_tiles<5, 1, OwnInput>(rows);
    if (is(5, 2)) return convolve_in_tiles<5, 2, OwnInput>(rows);
    if (is(7, 1)) return convolve_in_tiles<7, 1, OwnInput>(rows);
  }
  convolve_in_tiles<0, 0, OwnInput>(rows);
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
