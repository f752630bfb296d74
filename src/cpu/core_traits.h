#pragma once

#include "cpu/kernels/kernels.h"

namespace tenspeed::cpu {

/// What blocking and the choice of algorithm need to know of a core. The defaults were measured on Zen 3 and Zen 4.
struct CoreTraits {
  /// How many multiply-adds fit in the time that one float takes to arrive from beyond L2.
  int64_t multiply_adds_per_fetch = 14;
  /// Of a product, between two visits of its results.
  int64_t most_depth = 768;
  bool gains_by_packing_rows = true;
  /// Its 81 points for each tile spill from L2, so it needs a fast L3.
  bool gains_by_strided_winograd = true;
};

inline CoreTraits core_traits([[maybe_unused]] const Kernels& kernels) {
#ifdef __x86_64__
  // Its sums go through memory, and its factors come from L2 in any case.
  if (kernels.multiplies_tiles) return {.most_depth = 2048};
  // Measured on Ice Lake. One core reads 12 GB/s, even from L3, and does best with a piece of weights that fits L1.
  if (kernels.lanes == 16 && !kernels.packs_pairs && __builtin_cpu_is("intel")) return {22, 128, false, false};
#endif
  return {};
}

}  // namespace tenspeed::cpu
