#pragma once

// A block of a matrix product, as strips.

#include "cpu/kernels/gemm_strip.h"

namespace tenspeed::cpu::TENSPEED_ISA {

using StripFunction = void (*)(const GemmBlock&, Strip&);

template <int kVectors, Rows kFrom>
constexpr StripFunction kStrips[] = {run_strip<1, kVectors, kFrom>, run_strip<2, kVectors, kFrom>,
                                     run_strip<3, kVectors, kFrom>, run_strip<4, kVectors, kFrom>,
                                     run_strip<5, kVectors, kFrom>, run_strip<6, kVectors, kFrom>};

template <Rows kFrom, int kVectors = kTileVectors>
HWY_INLINE void run_narrowest_strip(const GemmBlock& block, int64_t rows, Strip& strip) {
  if constexpr (kVectors > 1) {
    if (block.columns - strip.column <= (kVectors - 1) * kLanes) {
      return run_narrowest_strip<kFrom, kVectors - 1>(block, rows, strip);
    }
  }
  kStrips<kVectors, kFrom>[rows - 1](block, strip);
}

/// Takes as many of the columns as fill such tiles.
template <int kRows, int kPanels>
void run_wide(const GemmBlock& block, Strip& strip) {
  strip.count = 1;
  for (; strip.column + kPanels * kPanelWidth <= block.columns; strip.column += kPanels * kPanelWidth) {
    run_strip<kRows, kPanels * kTileVectors, Rows::Wide>(block, strip);
  }
}

/// A tile of one or two rows has too few sums to hide their latency, so the last two tiles share their rows evenly.
HWY_INLINE int64_t next_tile_rows(int64_t rows_left) {
  if (rows_left >= 2 * kTileRows) return kTileRows;
  return rows_left > kTileRows ? (rows_left + 1) / 2 : rows_left;
}

/// Calls `visit(sources, rows)` for each tile and tap of the block, in the order that packed rows have.
template <class Visit>
HWY_INLINE void for_each_tile_of_rows(const GemmBlock& block, const Visit& visit) {
  for (int64_t first = 0, rows = 0; first < block.rows; first += rows) {
    rows = next_tile_rows(block.rows - first);
    for (int64_t tap = 0; tap < block.taps; ++tap) {
      const float* sources[kTileRows];
      for (int64_t r = 0; r < kTileRows; ++r) {
        const int64_t place = (first + smaller(r, rows - 1)) * block.a_pitch;
        sources[r] = block.a_rows != nullptr ? block.a_rows[place + tap] + block.a_offset : block.a + place;
      }
      visit(sources, rows);
    }
  }
}

/// All rows pass one panel after another. A panel's tiles share the work of fetching the next one.
template <Rows kFrom>
void panel_by_panel(const GemmBlock& block) {
  const auto ceil_div = [](int64_t a, int64_t b) { return (a + b - 1) / b; };
  const auto stream = [&](const float* start, int64_t floats, int64_t steps) -> Stream {
    if (start == nullptr || steps == 0) return {reinterpret_cast<const char*>(block.b), 0};
    const int64_t step = ceil_div(floats * static_cast<int64_t>(sizeof(float)), steps);
    return {reinterpret_cast<const char*>(start), smaller(step, kLinesPrefetched * kLineBytes)};
  };
  const int64_t panel_steps = ceil_div(block.rows, kTileRows) * block.taps * (block.depth / kUnroll);
  Strip strip{};
  if constexpr (kFrom == Rows::Direct) {
    if (block.rows == 1) run_wide<1, 4>(block, strip);
    if (block.rows == 2) run_wide<2, 3>(block, strip);
    if (block.rows == 3) run_wide<3, 2>(block, strip);
  }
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
      run_narrowest_strip<kFrom>(block, rows, strip);
      strip.row += strip.count * rows;
    }
  }
}

template <Rows kFrom>
void multiply_block(const GemmBlock& whole) {
  // An activation that needs more registers is applied afterwards, while the results are in the cache.
  GemmBlock block = whole;
  Epilogue rest;
  if (!fits_registers(whole.epilogue)) {
    rest.activation = whole.epilogue.activation;
    block.epilogue.activation = {};
    if (whole.epilogue.residual_last) {
      rest = whole.epilogue;
      rest.bias = block.epilogue.residual = nullptr;
    }
  }
  panel_by_panel<kFrom>(block);
  if (rest.activation.kind == Activation::Kind::None) return;
  finish(block.c, block.c_pitch, block.c, block.c_pitch, block.rows, block.columns, rest);
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
