#include "cpu/kernels/gemm_block.h"

namespace tenspeed::cpu::TENSPEED_ISA {

void pack_rows(const GemmBlock& block, float* target) {
  typedef float Run __attribute__((vector_size(kPackedRun * sizeof(float)), aligned(4), may_alias));
  auto* to = reinterpret_cast<Run*>(target);
  for_each_tile_of_rows(block, [&, depth = block.depth](const float* const* sources, int64_t rows) {
    for (int64_t k = 0; k < depth; k += kPackedRun, to += rows) {
      TENSPEED_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        if (r < rows) to[r] = *reinterpret_cast<const Run*>(sources[r] + k);
      }
    }
  });
}

void gemm(const GemmBlock& block) {
  if (block.is_a_packed) return multiply_block<Rows::Packed>(block);
  block.a_rows != nullptr ? multiply_block<Rows::Indirect>(block) : multiply_block<Rows::Direct>(block);
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
