#pragma once

// Weights of a few bits.

#include "walk.cuh"

namespace tenspeed::cuda {

/// The weights of a column from row `first` on, which is a multiple of their number.
template <class T, int kBits, int kCount>
INLINE void unpack(const ProductArguments& a, int column, int first, float (&weights)[kCount]) {
  constexpr unsigned kField = (1U << kBits) - 1;
  const BlockWeights& format = a.block_weights;
  const int block = first >> format.block_shift;
  const Offset index = static_cast<Offset>(column) * format.blocks + block;
  const float scale = static_cast<const T*>(format.scales)[index];
  float zero = 1 << (kBits - 1);
  if (format.zeros_are_packed) {
    const Offset row = static_cast<Offset>(column) * ((format.blocks * kBits + 7) / 8);
    zero = static_cast<const unsigned char*>(format.zeros)[row + block * kBits / 8] >> (block * kBits % 8) & kField;
  } else if (format.zeros != nullptr) {
    zero = static_cast<const T*>(format.zeros)[index];
  }
  using Bytes = Vector<unsigned char, kCount * kBits / 8>;
  const auto* packed = static_cast<const unsigned char*>(a.pointers[ProductArguments::kB]) + column * a.b_column;
  const Bytes bytes = *reinterpret_cast<const Bytes*>(packed + first / (8 / kBits));
  UNROLL for (int i = 0; i < kCount; ++i) {
    const float field = bytes.items[i * kBits / 8] >> (i * kBits % 8) & kField;
    weights[i] = first + i < a.depth ? (field - zero) * scale : 0;
  }
}

/// For a few rows, as in decoding: a warp takes one column of one row. Memory bounds it, so each weight is read in
/// vectors and used at once.
template <class T, int kBits>
INLINE void multiply_by_columns(const ProductArguments& a) {
  using Operand = ProductArguments::Operand;
  constexpr int kRun = 16;  // the smallest block
  unsigned column = grid_index() / kWarp;
  const int row = split_off(column, a.row_tiles);
  if (column >= a.columns) return;
  const T* x = static_cast<const T*>(a.pointers[Operand::kA]) + row * a.a_row;
  float sum = 0;
  for (int first = thread_index() % kWarp * kRun; first < a.depth; first += kWarp * kRun) {
    float weights[kRun], inputs[kRun];
    unpack<T, kBits>(a, column, first, weights);
    load(inputs, x + first * a.a_depth, a.a_depth, a.depth - first, a.vectors >> Operand::kA & 1);
    UNROLL for (int i = 0; i < kRun; ++i) sum = fmaf(inputs[i], weights[i], sum);
  }
  UNROLL for (int bits = kWarp / 2; bits > 0; bits /= 2) sum += from_lane_xor(sum, bits);
  if (thread_index() % kWarp != 0) return;
  if (a.pointers[Operand::kBias] != nullptr)
    sum += static_cast<const T*>(a.pointers[Operand::kBias])[column * a.bias_column];
  static_cast<T*>(a.pointers[Operand::kC])[row * a.c_row + column] = static_cast<T>(sum);
}

}  // namespace tenspeed::cuda
