// The most arithmetic that a browser gets from one core, in a module of its own.

#ifdef __wasm_simd128__
#include <wasm_simd128.h>

/// Returns the number of floating-point operations done. `one` is 1, which the compilers must not know.
extern "C" [[clang::export_name("peak")]] double peak(int turns, float one) {
  // With the operands, they fill the registers that a browser has on x86-64.
  constexpr int kChains = 10;
  constexpr int kSteps = 4 * kChains;
  // A product of constants would be computed once, and one of a chain would wait for it.
  static volatile v128_t memory[kSteps / 2];
  const v128_t operands[] = {wasm_f32x4_splat(one), wasm_f32x4_splat(one + 1)};
  v128_t chains[kChains];
#pragma unroll
  for (int i = 0; i < kChains; ++i) chains[i] = wasm_f32x4_splat(one + static_cast<float>(i));
  for (int turn = 0; turn < turns; ++turn) {
    v128_t factor = operands[0];
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      v128_t& chain = chains[step % kChains];
#ifdef __wasm_relaxed_simd__
      chain = wasm_f32x4_relaxed_madd(factor, operands[step % 2], chain);
#else
      if (step % 2 == 0) factor = memory[step / 2];
      chain = wasm_f32x4_add(chain, wasm_f32x4_mul(factor, operands[step % 2]));
#endif
      asm volatile("" : "+r"(chain));
    }
  }
#pragma unroll
  for (const v128_t chain : chains) memory[0] = chain;
  return 8.0 * kSteps * turns;
}
#endif
