#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {

int64_t multiply_add_in_registers(int64_t turns) {
  // As many independent sums as the GEMM tile has, which is enough to hide the latency of each.
  constexpr int kSums = kTileRows * kTileVectors;
  volatile float opaque = 1;
  const Vector a = splat(opaque);
  Vector sums[kSums];
  TENSPEED_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = splat(opaque);
  for (int64_t turn = 0; turn < turns; ++turn) {
    // Without a fused instruction, a product of two constants would be computed only once.
    TENSPEED_UNROLL
    for (int i = 0; i < kSums; ++i) accumulate(sums[i], HWY_NATIVE_FMA ? a : sums[i], a);
  }
  TENSPEED_UNROLL
  for (int i = 0; i < kSums; ++i) opaque = hn::GetLane(sums[i]);
  return 2 * turns * kSums * kLanes;
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
