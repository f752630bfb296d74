#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

constexpr int64_t kUnroll = 4;
constexpr int64_t kLineBytes = 64;
constexpr int kLinesPrefetched = kPanelWidth > 16 ? 2 : 1;

/// Where the weights that come next are fetched from, a step for each `kUnroll` rows of the current ones.
struct Prefetch {
  const char* address;
  int64_t step;
};

template <int kRows, int kVectors>
HWY_NOINLINE void tile(const GemmBlock& block, const Bounds& bounds, int64_t row, int64_t column, Prefetch& prefetch) {
  Vector sums[kRows][kVectors];
  float* c = block.c + row * block.c_pitch + column;
  const float* residual = block.epilogue.residual;
  if (residual != nullptr) residual += row * block.epilogue.residual_pitch + column;
  TENSPEED_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      sums[r][v] = zero();
      if (v * kLanes % 16 != 0) continue;
      __builtin_prefetch(c + r * block.c_pitch + v * kLanes);
      if (residual != nullptr) __builtin_prefetch(residual + r * block.epilogue.residual_pitch + v * kLanes);
    }
  }

  const float* b = block.b + column / kPanelWidth * block.panel_stride;
  const char* ahead = prefetch.address;
  const int64_t ahead_step = prefetch.step;
  const int64_t depth = block.depth;
  for (int64_t tap = 0; tap < block.taps; ++tap) {
    // Each row is addressed from its end, so that one counter runs up to zero.
    const float* a[kRows];
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int64_t at = (row + r) * block.a_pitch;
      a[r] = (block.a_rows != nullptr ? block.a_rows[at + tap] + block.a_offset : block.a + at) + depth;
    }
    const auto step = [&](int64_t k, const float* weights) TENSPEED_INLINE_LAMBDA {
      Vector w[kVectors];
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
      TENSPEED_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Vector x = splat(a[r][k]);
        TENSPEED_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::MulAdd(x, w[v], sums[r][v]);
      }
    };
    int64_t k = -depth;
    for (; k % kUnroll != 0; ++k, b += kPanelWidth) step(k, b);
    for (; k != 0; k += kUnroll, b += kUnroll * kPanelWidth, ahead += ahead_step) {
      // Without this the compiler gives each row a pointer of its own to advance.
      asm("" : "+r"(k));
      TENSPEED_UNROLL
      for (int line = 0; line < kLinesPrefetched; ++line) __builtin_prefetch(ahead + line * kLineBytes, 0, 2);
      TENSPEED_UNROLL
      for (int u = 0; u < kUnroll; ++u) step(k + u, b + u * kPanelWidth);
    }
  }
  prefetch.address = ahead;

  const auto for_each_sum = [&](const auto& visit) TENSPEED_INLINE_LAMBDA {
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(sums[r][v], r, v * kLanes);
    }
  };
  const int64_t c_pitch = block.c_pitch;
  const int64_t columns = smaller(block.columns - column, kVectors * kLanes);
  const bool is_whole = columns == kVectors * kLanes;
  if (is_whole && block.accumulate) {
    for_each_sum([&](Vector& sum, int r, int64_t i) TENSPEED_INLINE_LAMBDA { sum += load(c + r * c_pitch + i); });
  }
  if (!is_whole || !bounds.suffice) {
    HWY_ALIGN float spilled[kRows * kPanelWidth];
    for_each_sum([&](Vector& sum, int r, int64_t i)
                     TENSPEED_INLINE_LAMBDA { store(sum, spilled + r * kPanelWidth + i); });
    if (!is_whole && block.accumulate) {
      finish(spilled, kPanelWidth, spilled, kPanelWidth, kRows, columns, {.residual = c, .residual_pitch = c_pitch});
    }
    return finish(spilled, kPanelWidth, c, c_pitch, kRows, columns, shifted(block.epilogue, row, column));
  }
  if (const float* bias = block.epilogue.bias) {
    for_each_sum([&](Vector& sum, int, int64_t i) TENSPEED_INLINE_LAMBDA { sum += load(bias + column + i); });
  }
  if (residual != nullptr) {
    const int64_t pitch = block.epilogue.residual_pitch;
    for_each_sum([&](Vector& sum, int r, int64_t i) TENSPEED_INLINE_LAMBDA { sum += load(residual + r * pitch + i); });
  }
  if (bounds.clamps) {
    const Vector low = splat(bounds.low);
    const Vector high = splat(bounds.high);
    for_each_sum([&](Vector& sum, int, int64_t) TENSPEED_INLINE_LAMBDA { sum = clamp(sum, low, high); });
  }
  for_each_sum([&](Vector& sum, int r, int64_t i) TENSPEED_INLINE_LAMBDA { store(sum, c + r * c_pitch + i); });
}

using Tile = void (*)(const GemmBlock&, const Bounds&, int64_t, int64_t, Prefetch&);

template <int kVectors>
constexpr Tile kTilesOfWidth[kTileRows] = {tile<1, kVectors>, tile<2, kVectors>, tile<3, kVectors>,
                                           tile<4, kVectors>, tile<5, kVectors>, tile<6, kVectors>};

template <int kVectors = kTileVectors>
const Tile* tiles_for(int64_t columns) {
  if constexpr (kVectors > 1) {
    if (columns <= (kVectors - 1) * kLanes) return tiles_for<kVectors - 1>(columns);
  }
  return kTilesOfWidth<kVectors>;
}

/// A tile of one or two rows has too few sums to hide their latency, so the last two tiles share their rows evenly.
int64_t next_tile_rows(int64_t rows_left) {
  if (rows_left >= 2 * kTileRows) return kTileRows;
  return rows_left > kTileRows ? (rows_left + 1) / 2 : rows_left;
}

}  // namespace

void gemm(const GemmBlock& block) {
  const Bounds bounds(block.epilogue);
  // The tiles of one panel share the work of fetching the next.
  const int64_t tiles = (block.rows + kTileRows - 1) / kTileRows;
  const int64_t step = (kUnroll * kPanelWidth * static_cast<int64_t>(sizeof(float)) + tiles - 1) / larger(tiles, 1);
  for (int64_t column = 0; column < block.columns; column += kPanelWidth) {
    const Tile* tiles_by_rows = tiles_for(block.columns - column);
    const bool is_last = column + kPanelWidth >= block.columns;
    const float* next = is_last ? block.next_b : block.b + (column / kPanelWidth + 1) * block.panel_stride;
    Prefetch prefetch{reinterpret_cast<const char*>(next != nullptr ? next : block.b), next != nullptr ? step : 0};
    for (int64_t row = 0, rows = 0; row < block.rows; row += rows) {
      rows = next_tile_rows(block.rows - row);
      tiles_by_rows[rows - 1](block, bounds, row, column, prefetch);
    }
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
