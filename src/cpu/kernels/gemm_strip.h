#pragma once

// One strip of a matrix product, in registers.

#include "cpu/kernels/sums.h"
#include "cpu/kernels/wasm/tile_loops.h"
#if HWY_TARGET == HWY_NEON
#include "cpu/kernels/arm/registers.h"
#endif

namespace tenspeed::cpu::TENSPEED_ISA {

constexpr int64_t kUnroll = 4;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kLineFloats = kLineBytes / sizeof(float);
constexpr int kLinesPrefetched = kPanelWidth > kLineFloats ? 2 : 1;

/// Fetches memory into L2 a little at a time, so that the wait hides behind the arithmetic.
struct Stream {
  const char* address;
  int64_t step;

  HWY_INLINE void advance() {
    TENSPEED_UNROLL
    for (int line = 0; line < kLinesPrefetched; ++line) __builtin_prefetch(address + line * kLineBytes, 0, 2);
    address += step;
  }
};

/// What is needed next. Both advance once for each `kUnroll` rows of weights.
struct Ahead {
  Stream weights;
  Stream input;

  HWY_INLINE void advance() {
    weights.advance();
    input.advance();
  }
};

/// Equal tiles down a panel.
struct Strip {
  int64_t row;
  int64_t column;
  int64_t count;
  Ahead ahead;
};

/// How a tile finds its rows. A wide tile is a direct one that spans several panels. With pairs, each element of the
/// packed rows and of the weights is two bfloat16. The last two are Arm's ways with pairs.
enum class Rows : uint8_t { Direct, Indirect, Wide, Packed, PackedPairs, Bf16Matrices, Fp16 };

/// For those, `sum` takes the place of `sum_packed`.
template <Rows kFrom>
struct OwnLoop;

/// Defined only where the instruction exists.
template <Rows kFrom>
HWY_INLINE void accumulate_pairs(Vector& sum, Vector a, Vector b);

/// Adds the outer product of a column of `a`, given by `element(row)`, and a row of weights.
template <Rows kFrom = Rows::Direct, int kRows, int kVectors, class Element>
HWY_INLINE void add_product(Sums<kRows, kVectors>& sums, const Element& element, const float* weights) {
  Vector w[kVectors];
  TENSPEED_UNROLL
  for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
  TENSPEED_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Vector x = splat(element(r));
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kFrom == Rows::PackedPairs) {
        accumulate_pairs<kFrom>(sums.at[r][v], x, w[v]);
      } else {
        accumulate(sums.at[r][v], x, w[v]);
      }
    }
  }
}

/// NEON multiplies by a lane. So it adds `kUnroll` outer products with one load from each row, at `elements(row)`.
constexpr bool kMultipliesByLane = HWY_TARGET == HWY_NEON;

template <int kRows, int kVectors, class Elements>
HWY_INLINE void add_products_by_lane([[maybe_unused]] Sums<kRows, kVectors>& sums,
                                     [[maybe_unused]] const Elements& elements, [[maybe_unused]] const float* weights) {
#if HWY_TARGET == HWY_NEON
  Bits a[kRows];
  TENSPEED_UNROLL
  for (int r = 0; r < kRows; ++r) a[r] = load_bits(elements(r));
  add_by_lanes<FloatByLane, kUnroll, kTileVectors>(sums.at, a, weights);
#endif
}

/// Fetches the tile to the right, in the next panel. The address is at the end of a line, for rows that straddle two.
template <int kRows, int kVectors>
HWY_INLINE void prefetch_next_tile(const float* matrix, int64_t pitch) {
  matrix += kPanelWidth + kLineFloats - 1;
  TENSPEED_UNROLL
  for (int r = 0; r < kRows; ++r, matrix += pitch) {
    TENSPEED_KEEP_RUNNING(matrix);
    TENSPEED_UNROLL
    for (int64_t i = 0; i < kVectors * kLanes; i += kLineFloats) __builtin_prefetch(matrix + i);
  }
}

/// `a` advances in two halves, since an address can add the pitch once or twice to a pointer.
template <int kRows, int kVectors>
HWY_INLINE void sum_direct(Sums<kRows, kVectors>& sums, const float* a, int64_t pitch, const float* b, int64_t depth,
                           Ahead& ahead) {
  const auto* upper = reinterpret_cast<const char*>(a);
  int64_t bytes = pitch * static_cast<int64_t>(sizeof(float));
  const char* lower = upper + 3 * bytes;
  const auto step = [&](int k) TENSPEED_INLINE_LAMBDA {
    TENSPEED_KEEP_RUNNING(bytes);
    const auto element = [&](int r) TENSPEED_INLINE_LAMBDA {
      return reinterpret_cast<const float*>((r < 3 ? upper : lower) + r % 3 * bytes)[k];
    };
    add_product(sums, element, b + k * kPanelWidth);
  };
  const auto advance = [&](int64_t count) TENSPEED_INLINE_LAMBDA {
    upper += count * sizeof(float);
    lower += count * sizeof(float);
    b += count * kPanelWidth;
    TENSPEED_KEEP_RUNNING(upper);
    TENSPEED_KEEP_RUNNING(lower);
  };
  const float* end = b + depth * kPanelWidth;
  for (const float* unrolled_end = end - depth % kUnroll * kPanelWidth; b != unrolled_end; advance(kUnroll)) {
    ahead.advance();
    if constexpr (kMultipliesByLane) {
      add_products_by_lane(
          sums, [&](int r) TENSPEED_INLINE_LAMBDA { return (r < 3 ? upper : lower) + r % 3 * bytes; }, b);
    } else {
      TENSPEED_UNROLL
      for (int k = 0; k < kUnroll; ++k) step(k);
    }
  }
  for (; b != end; advance(1)) step(0);
}

/// One counter runs along all the rows.
template <int kRows, int kVectors>
HWY_INLINE void sum_indirect(Sums<kRows, kVectors>& sums, const GemmBlock& block, const float* const* rows,
                             const float* b, Ahead& ahead) {
  const int64_t end = block.a_offset + block.depth;
  const int64_t unrolled_end = end - (block.depth & (kUnroll - 1));
  for (const float* const* last = rows + block.taps; rows != last; ++rows) {
    const float* a[kRows];
    const float* const* row = rows;
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r, row += block.a_pitch) {
      TENSPEED_KEEP_RUNNING(row);
      a[r] = *row;
    }
    int64_t k = block.a_offset;
    const auto step = [&](int u) TENSPEED_INLINE_LAMBDA {
      add_product(
          sums, [&](int r) TENSPEED_INLINE_LAMBDA { return a[r][k + u]; }, b + u * kPanelWidth);
    };
    for (; k != unrolled_end; k += kUnroll, b += kUnroll * kPanelWidth) {
      TENSPEED_KEEP_RUNNING(k);
      ahead.advance();
      if constexpr (kMultipliesByLane) {
        add_products_by_lane(
            sums, [&](int r) TENSPEED_INLINE_LAMBDA { return a[r] + k; }, b);
      } else {
        TENSPEED_UNROLL
        for (int u = 0; u < kUnroll; ++u) step(u);
      }
    }
    for (; k != end; ++k, b += kPanelWidth) {
      TENSPEED_KEEP_RUNNING(k);
      step(0);
    }
  }
}

template <Rows kFrom, int kRows, int kVectors>
HWY_INLINE void sum_packed(Sums<kRows, kVectors>& sums, const float* a, const float* b, int64_t depth, Ahead& ahead) {
  for (const float* end = b + depth * kPanelWidth; b != end; a += kRows * kPackedRun, b += kPackedRun * kPanelWidth) {
    TENSPEED_UNROLL
    for (int k = 0; k < kPackedRun; ++k) {
      if (k % kUnroll == 0) ahead.advance();
      if constexpr (!kMultipliesByLane) {
        add_product<kFrom>(
            sums, [&](int r) TENSPEED_INLINE_LAMBDA { return a[r * kPackedRun + k]; }, b + k * kPanelWidth);
      } else if (k % kUnroll == 0) {
        add_products_by_lane(
            sums, [&](int r) TENSPEED_INLINE_LAMBDA { return a + r * kPackedRun + k; }, b + k * kPanelWidth);
      }
    }
  }
}

/// With so few rows the weights are all the work, and a core reads four streams half as fast again as one.
template <int kRows, int kVectors>
HWY_INLINE void sum_wide(Sums<kRows, kVectors>& sums, const GemmBlock& block, const float* b) {
  for (int64_t k = 0; k < block.depth; ++k, b += kPanelWidth) {
    Vector x[kRows];
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) x[r] = splat(block.a[r * block.a_pitch + k]);
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Vector w = load(b + v / kTileVectors * block.panel_stride + v % kTileVectors * kLanes);
      TENSPEED_UNROLL
      for (int r = 0; r < kRows; ++r) accumulate(sums.at[r][v], x[r], w);
    }
  }
}

/// The last columns, which do not fill a vector, are finished in memory.
HWY_NOINLINE static void finish_partial_tile(const GemmBlock& block, float* sums, int64_t row, int64_t rows,
                                             int64_t column) {
  float* c = block.c + row * block.c_pitch + column;
  const int64_t columns = block.columns - column;
  if (block.accumulate) {
    finish(sums, kPanelWidth, sums, kPanelWidth, rows, columns, {.residual = c, .residual_pitch = block.c_pitch});
  }
  finish(sums, kPanelWidth, c, block.c_pitch, rows, columns, shifted(block.epilogue, row, column));
}

/// The block's epilogue fits the registers.
template <int kRows, int kVectors, Rows kFrom>
HWY_NOINLINE void run_strip(const GemmBlock& block, Strip& strip) {
  const Epilogue& epilogue = block.epilogue;
  const float* b = block.b + strip.column / kPanelWidth * block.panel_stride;
  Ahead ahead = strip.ahead;
  const bool is_whole = kFrom == Rows::Wide || strip.column + kVectors * kLanes <= block.columns;
  const int64_t column = strip.column;
  for (int64_t row = strip.row; row < strip.row + strip.count * kRows; row += kRows) {
    float* c = block.c + row * block.c_pitch + column;
    prefetch_next_tile<kRows, kVectors>(c, block.c_pitch);
    const float* residual = epilogue.residual;
    if (residual != nullptr) {
      residual += row * epilogue.residual_pitch + column;
      prefetch_next_tile<kRows, kVectors>(residual, epilogue.residual_pitch);
    }
    Vector start[kVectors];
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      start[v] = is_whole && epilogue.bias != nullptr ? load(epilogue.bias + column + v * kLanes) : zero();
    }
    Sums<kRows, kVectors> sums{};
    sums.apply([&](Vector, int v) TENSPEED_INLINE_LAMBDA { return start[v]; });

    if constexpr (HWY_ARCH_WASM && kFrom != Rows::Wide) {
      sum_tile<kFrom == Rows::Packed, kFrom == Rows::Indirect>(sums, block, row, b);
    } else if constexpr (kFrom == Rows::Indirect) {
      sum_indirect(sums, block, block.a_rows + row * block.a_pitch, b, ahead);
    } else if constexpr (kFrom == Rows::Packed || kFrom == Rows::PackedPairs) {
      sum_packed<kFrom>(sums, block.a + row * block.depth, b, block.depth, ahead);
    } else if constexpr (kFrom == Rows::Bf16Matrices || kFrom == Rows::Fp16) {
      OwnLoop<kFrom>::sum(sums, block.a + row * block.depth, b, block.depth, ahead);
    } else if constexpr (kFrom == Rows::Wide) {
      sum_wide(sums, block, b);
    } else {
      sum_direct(sums, block.a + row * block.a_pitch, block.a_pitch, b, block.depth, ahead);
    }

    if (HWY_LIKELY(is_whole)) {
      if (block.accumulate) sums.add(c, block.c_pitch);
      if (residual != nullptr) sums.add(residual, epilogue.residual_pitch);
      sums.activate(epilogue.activation);
      sums.store_to(c, block.c_pitch);
    } else if constexpr (kFrom != Rows::Wide) {
      HWY_ALIGN float spilled[kRows * kPanelWidth];
      sums.store_to(spilled, kPanelWidth);
      finish_partial_tile(block, spilled, row, kRows, column);
    }
  }
  strip.ahead = ahead;
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
