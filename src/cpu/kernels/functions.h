#pragma once

// The members of Kernels, for the instruction set being compiled.

#include "cpu/kernels/kernels.h"

namespace tenspeed::cpu::TENSPEED_ISA {

template <class Pointer>
struct Pointee;
template <class Function>
struct Pointee<Function*> {
  using Type = Function;
};
template <class Pointer>
using Like = typename Pointee<Pointer>::Type;

Like<decltype(Kernels::pack)> pack;
Like<decltype(Kernels::pack_rows)> pack_rows;
Like<decltype(Kernels::gemm)> gemm;
Like<decltype(Kernels::depthwise)> depthwise;
Like<decltype(Kernels::compact_winograd)> compact_winograd;
Like<decltype(Kernels::finish)> finish;
Like<decltype(Kernels::unary)> unary;
Like<decltype(Kernels::binary)> binary;
Like<decltype(Kernels::softmax)> softmax;
Like<decltype(Kernels::log_softmax)> log_softmax;
Like<decltype(Kernels::normalize)> normalize;
Like<decltype(Kernels::sum)> sum;
Like<decltype(Kernels::largest)> largest;
Like<decltype(Kernels::sum_of_squares)> sum_of_squares;
Like<decltype(Kernels::rescale)> rescale;
Like<decltype(Kernels::dot_rows)> dot_rows;
Like<decltype(Kernels::combine_rows)> combine_rows;
Like<decltype(Kernels::patch_max)> patch_max;
Like<decltype(Kernels::patch_sum)> patch_sum;
Like<decltype(Kernels::patch_sum_of_squares)> patch_sum_of_squares;
Like<decltype(Kernels::weighted_sum)> weighted_sum;
Like<decltype(Kernels::copy)> copy;
Like<decltype(Kernels::multiply_add_in_registers)> multiply_add_in_registers;

/// Instantiated for the three in `Kernels`.
template <int kTile, int kStride>
struct WinogradTransforms {
  static void weights(const float* taps, int64_t tap_stride, float* points, int64_t point_stride, int64_t count);
  static void input(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  static void output(const float* points, int64_t point_stride, const PixelPatch& output, const Epilogue& epilogue,
                     int64_t residual_row_step);
};

}  // namespace tenspeed::cpu::TENSPEED_ISA
