#pragma once

// Pools and depthwise convolutions. A thread computes a few channels of one pixel.

#include "walk.cuh"

namespace tenspeed::cuda {

enum class Sliding { Max, Average, Convolution };

template <class T, Sliding kKind, int kAxes, int kWidth>
INLINE void slide(const WindowArguments& a) {
  using Operand = WindowArguments::Operand;
  if (grid_index() >= a.walk.chunks) return;
  const Chunk<Operand::kOperands> chunk(a.walk, grid_index());
  int origins[kAxes];
  unsigned taps = 1;
  UNROLL for (int axis = 0; axis < kAxes; ++axis) {
    origins[axis] = static_cast<int>(chunk.offsets[Operand::kPosition + axis]) * a.axes[axis].stride - a.axes[axis].pad;
    taps *= a.axes[axis].kernel.value;
  }
  float totals[kWidth];
  UNROLL for (int i = 0; i < kWidth; ++i) totals[i] = kKind == Sliding::Max ? -infinity() : 0;
  int counted = 0;
  for (unsigned tap = 0; tap < taps; ++tap) {
    Offset input = 0;
    Offset weight = 0;
    bool is_inside = true;
    bool is_within_padding = true;
    unsigned rest = tap;
    UNROLL for (int axis = kAxes - 1; axis >= 0; --axis) {
      const WindowAxis& along = a.axes[axis];
      const int step = split_off(rest, along.kernel);
      const int position = origins[axis] + step * along.dilation;
      is_inside &= position >= 0 && position < along.input;
      is_within_padding &= position < along.input + along.pad_end;
      input += position * along.input_step;
      weight += step * along.weight_step;
    }
    counted += a.counts_padding ? is_within_padding : is_inside;
    if (!is_inside) continue;
    float x[kWidth], weights[kWidth];
    chunk.template read<T>(x, Operand::kInput, a.pointers[Operand::kInput], input);
    if (kKind == Sliding::Convolution)
      chunk.template read<T>(weights, Operand::kWeights, a.pointers[Operand::kWeights], weight);
    UNROLL for (int i = 0; i < kWidth; ++i) {
      if (kKind == Sliding::Max) totals[i] = maximum(totals[i], x[i]);
      if (kKind == Sliding::Average) totals[i] += x[i];
      if (kKind == Sliding::Convolution) totals[i] = fmaf(x[i], weights[i], totals[i]);
    }
  }
  UNROLL for (int i = 0; i < kWidth; ++i) {
    if (kKind == Sliding::Average) totals[i] /= counted;
    if (kKind == Sliding::Max && counted == 0) totals[i] = -3.4028235e38F;
  }
  if (kKind == Sliding::Convolution) {
    float bias[kWidth], residual[kWidth];
    chunk.template read<T>(bias, Operand::kBias, a.pointers[Operand::kBias]);
    chunk.template read<T>(residual, Operand::kResidual, a.pointers[Operand::kResidual]);
    finish(a.epilogue, totals, bias, residual);
  }
  chunk.template write<T>(totals, Operand::kOutput, a.pointers[Operand::kOutput]);
}

}  // namespace tenspeed::cuda
