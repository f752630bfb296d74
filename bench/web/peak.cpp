// The most arithmetic that a browser gets from one core, in a module of its own.

#ifdef __wasm_simd128__
#include <wasm_simd128.h>

/// Returns the number of floating-point operations done. `one` is 1, which the compilers must not know.
extern "C" [[clang::export_name("peak")]] double peak(int turns, float one) {
  // With the operand, they fill the registers that a browser has on x86-64.
  constexpr int kChains = 12;
  constexpr int kRepeats = 4;
  const v128_t operand = wasm_f32x4_splat(one);
  v128_t chains[kChains];
#pragma unroll
  for (int i = 0; i < kChains; ++i) chains[i] = wasm_f32x4_splat(one + static_cast<float>(i));
  for (int turn = 0; turn < turns; ++turn) {
#pragma unroll
    for (int step = 0; step < kChains * kRepeats; ++step) {
      v128_t& chain = chains[step % kChains];
#ifdef __wasm_relaxed_simd__
      chain = wasm_f32x4_relaxed_madd(operand, operand, chain);
#else
      chain = step % 2 == 0 ? wasm_f32x4_mul(chain, operand) : wasm_f32x4_add(chain, operand);
#endif
      asm volatile("" : "+r"(chain));
    }
  }
  static volatile v128_t kept;
#pragma unroll
  for (const v128_t chain : chains) kept = chain;
#ifdef __wasm_relaxed_simd__
  return 8.0 * kChains * kRepeats * turns;
#else
  return 4.0 * kChains * kRepeats * turns;
#endif
}
#endif
