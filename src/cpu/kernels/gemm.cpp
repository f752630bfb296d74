#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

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

template <int kRows, int kVectors>
struct Sums {
  Vector at[kRows][kVectors];

  /// Calls `visit(sum, address)` with each sum's place in a matrix.
  template <class Float, class Visit>
  HWY_INLINE void beside(Float* matrix, int64_t pitch, const Visit& visit) {
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r, matrix += pitch) {
      TENSPEED_KEEP_RUNNING(matrix);
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(at[r][v], matrix + v * kLanes);
    }
  }

  HWY_INLINE void add(const float* matrix, int64_t pitch) {
    beside(matrix, pitch, [](Vector& sum, const float* from) TENSPEED_INLINE_LAMBDA { sum += load(from); });
  }

  HWY_INLINE void store_to(float* matrix, int64_t pitch) {
    beside(matrix, pitch, [](Vector& sum, float* to) TENSPEED_INLINE_LAMBDA { store(sum, to); });
  }

  template <class Function>
  HWY_INLINE void apply(const Function& function) {
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) at[r][v] = function(at[r][v], v);
    }
  }

  /// Adds the outer product of a column of `a`, given by `element(row)`, and a row of weights.
  template <class Element>
  HWY_INLINE void add_product(const Element& element, const float* weights) {
    Vector w[kVectors];
    TENSPEED_UNROLL
    for (int v = 0; v < kVectors; ++v) w[v] = load(weights + v * kLanes);
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector x = splat(element(r));
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) accumulate(at[r][v], x, w[v]);
    }
  }
};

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
    sums.add_product(element, b + k * kPanelWidth);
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
    TENSPEED_UNROLL
    for (int k = 0; k < kUnroll; ++k) step(k);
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
      sums.add_product([&](int r) TENSPEED_INLINE_LAMBDA { return a[r][k + u]; }, b + u * kPanelWidth);
    };
    for (; k != unrolled_end; k += kUnroll, b += kUnroll * kPanelWidth) {
      TENSPEED_KEEP_RUNNING(k);
      ahead.advance();
      TENSPEED_UNROLL
      for (int u = 0; u < kUnroll; ++u) step(u);
    }
    for (; k != end; ++k, b += kPanelWidth) {
      TENSPEED_KEEP_RUNNING(k);
      step(0);
    }
  }
}

/// The last columns, which do not fill a vector, are finished in memory.
HWY_NOINLINE void finish_partial_tile(const GemmBlock& block, float* sums, int64_t row, int64_t rows, int64_t column) {
  float* c = block.c + row * block.c_pitch + column;
  const int64_t columns = block.columns - column;
  if (block.accumulate) {
    finish(sums, kPanelWidth, sums, kPanelWidth, rows, columns, {.residual = c, .residual_pitch = block.c_pitch});
  }
  finish(sums, kPanelWidth, c, block.c_pitch, rows, columns, shifted(block.epilogue, row, column));
}

/// The block's epilogue can only clamp.
template <int kRows, int kVectors, bool kIndirect>
HWY_NOINLINE void run_strip(const GemmBlock& block, Strip& strip) {
  const Epilogue& epilogue = block.epilogue;
  const float* b = block.b + strip.column / kPanelWidth * block.panel_stride;
  Ahead ahead = strip.ahead;
  const bool is_whole = strip.column + kVectors * kLanes <= block.columns;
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

    if constexpr (kIndirect) {
      sum_indirect(sums, block, block.a_rows + row * block.a_pitch, b, ahead);
    } else {
      sum_direct(sums, block.a + row * block.a_pitch, block.a_pitch, b, block.depth, ahead);
    }

    if (HWY_LIKELY(is_whole)) {
      if (block.accumulate) sums.add(c, block.c_pitch);
      if (residual != nullptr) sums.add(residual, epilogue.residual_pitch);
      if (epilogue.activation.kind == Activation::Kind::Relu) {
        sums.apply([](Vector sum, int) TENSPEED_INLINE_LAMBDA { return at_least(sum, zero()); });
      } else if (epilogue.activation.kind == Activation::Kind::Clip) {
        sums.apply([low = splat(epilogue.activation.alpha), high = splat(epilogue.activation.beta)](Vector sum, int)
                       TENSPEED_INLINE_LAMBDA { return clamp(sum, low, high); });
      }
      sums.store_to(c, block.c_pitch);
    } else {
      HWY_ALIGN float spilled[kRows * kPanelWidth];
      sums.store_to(spilled, kPanelWidth);
      finish_partial_tile(block, spilled, row, kRows, column);
    }
  }
  strip.ahead = ahead;
}

using StripFunction = void (*)(const GemmBlock&, Strip&);

template <int kVectors, bool kIndirect>
constexpr StripFunction kStrips[kTileRows] = {run_strip<1, kVectors, kIndirect>, run_strip<2, kVectors, kIndirect>,
                                              run_strip<3, kVectors, kIndirect>, run_strip<4, kVectors, kIndirect>,
                                              run_strip<5, kVectors, kIndirect>, run_strip<6, kVectors, kIndirect>};

template <int kVectors = kTileVectors>
HWY_INLINE void run(const GemmBlock& block, int64_t rows, Strip& strip) {
  if constexpr (kVectors > 1) {
    if (block.columns - strip.column <= (kVectors - 1) * kLanes) return run<kVectors - 1>(block, rows, strip);
  }
  (block.a_rows != nullptr ? kStrips<kVectors, true> : kStrips<kVectors, false>)[rows - 1](block, strip);
}

/// A tile of one or two rows has too few sums to hide their latency, so the last two tiles share their rows evenly.
int64_t next_tile_rows(int64_t rows_left) {
  if (rows_left >= 2 * kTileRows) return kTileRows;
  return rows_left > kTileRows ? (rows_left + 1) / 2 : rows_left;
}

/// All rows pass one panel after another. A panel's tiles share the work of fetching the next one.
void panel_by_panel(const GemmBlock& block) {
  const auto ceil_div = [](int64_t a, int64_t b) { return (a + b - 1) / b; };
  const auto stream = [&](const float* start, int64_t floats, int64_t steps) -> Stream {
    if (start == nullptr || steps == 0) return {reinterpret_cast<const char*>(block.b), 0};
    const int64_t step = ceil_div(floats * static_cast<int64_t>(sizeof(float)), steps);
    return {reinterpret_cast<const char*>(start), smaller(step, kLinesPrefetched * kLineBytes)};
  };
  const int64_t panel_steps = ceil_div(block.rows, kTileRows) * block.taps * (block.depth / kUnroll);
  Strip strip{};
  strip.ahead.input = stream(block.next_a, block.next_a_count, panel_steps * ceil_div(block.columns, kPanelWidth));
  for (; strip.column < block.columns; strip.column += kPanelWidth) {
    const bool is_last = strip.column + kPanelWidth >= block.columns;
    const float* next = is_last ? block.next_b : block.b + (strip.column / kPanelWidth + 1) * block.panel_stride;
    strip.ahead.weights = stream(next, block.taps * block.depth * kPanelWidth, panel_steps);
    strip.row = 0;
    while (strip.row < block.rows) {
      const int64_t left = block.rows - strip.row;
      const int64_t rows = next_tile_rows(left);
      strip.count = left % rows == 0 ? left / rows : larger(left / kTileRows - 1, 1);
      run(block, rows, strip);
      strip.row += strip.count * rows;
    }
  }
}

}  // namespace

void gemm(const GemmBlock& whole) {
  // An activation that needs more than two registers is applied afterwards, while the results are in the cache.
  GemmBlock block = whole;
  Epilogue rest;
  if (!only_clamps(whole.epilogue)) {
    rest.activation = whole.epilogue.activation;
    block.epilogue.activation = {};
    if (whole.epilogue.residual_last) {
      rest = whole.epilogue;
      rest.bias = block.epilogue.residual = nullptr;
    }
  }
  panel_by_panel(block);
  if (rest.activation.kind == Activation::Kind::None) return;
  finish(block.c, block.c_pitch, block.c, block.c_pitch, block.rows, block.columns, rest);
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
