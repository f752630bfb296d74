#pragma once

// A warp's products of tiles in shared memory. Of 16 rows by 8 columns of sums, a lane has the columns `2 * (lane % 4)`
// and the next, in the rows `lane / 4` and 8 further down.

#include "numbers.cuh"

namespace tenspeed::cuda {

/// The depth of one instruction.
constexpr int kStepBytes = 32;

INLINE int lane_index() { return thread_index() % kWarp; }

/// 16 rows of the left factor.
INLINE void load_rows(unsigned (&words)[4], const char* tile, int pitch) {
  load_matrices(words, tile + lane_index() % 16 * pitch + lane_index() / 16 * kVectorBytes);
}

/// 16 columns of the right factor, each of which is a row of the tile. Each 8 columns get two words.
INLINE void load_columns(unsigned (&words)[4], const char* tile, int pitch) {
  load_matrices(words, tile + (lane_index() % 8 + lane_index() / 16 * 8) * pitch + lane_index() / 8 % 2 * kVectorBytes);
}

/// The same where the tile's rows are those of the factor.
INLINE void load_upright_columns(unsigned (&words)[4], const char* tile, int pitch) {
  load_transposed_matrices(words, tile + lane_index() % 16 * pitch + lane_index() / 16 * kVectorBytes);
}

/// The tensor cores would cut the low bits off, which would make every product too small.
template <class T>
INLINE void round_factors(unsigned (&words)[4]) {
  if constexpr (kIsSame<T, float>) {
    UNROLL for (int i = 0; i < 4; ++i) words[i] = round_to_tf32(words[i]);
  }
}

template <class T>
INLINE void multiply(float (&sums)[4], const unsigned (&x)[4], unsigned y0, unsigned y1) {
  if constexpr (kIsSame<T, Half>) {
    multiply_halves(sums, x, y0, y1);
  } else if constexpr (kIsSame<T, BFloat16>) {
    multiply_bfloats(sums, x, y0, y1);
  } else {
    multiply_tf32(sums, x, y0, y1);
  }
}

}  // namespace tenspeed::cuda
