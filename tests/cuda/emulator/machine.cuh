#pragma once

// Stands in for src/cuda/kernels/machine.cuh, so that the CPU can run the kernels.

#include "machine_state.h"

#define KERNEL(threads, Arguments)                                                  \
  static void kernel(const Arguments& a);                                           \
  extern "C" const unsigned long kArgumentBytes = sizeof(Arguments);                \
  extern "C" const int kMostThreads = threads;                                      \
  extern "C" void run(const void* a) { kernel(*static_cast<const Arguments*>(a)); } \
  static void kernel(const Arguments& a)
#define INLINE inline
#define UNROLL

extern "C" {
emulator::Machine* machine;

// NVRTC has these built in. The standard header would take longer to compile than the kernel.
float acosf(float), acoshf(float), asinf(float), asinhf(float), atanf(float), atanhf(float), ceilf(float), cosf(float),
    coshf(float), erff(float), expf(float), expm1f(float), fabsf(float), floorf(float), fmaf(float, float, float),
    fmaxf(float, float), fminf(float, float), fmodf(float, float), log1pf(float), logf(float), powf(float, float),
    rintf(float), sinf(float), sinhf(float), sqrtf(float), tanf(float), tanhf(float);
}

namespace tenspeed::cuda {

inline int thread_index() { return machine->thread; }
inline unsigned block_index() { return machine->block; }
inline void sync_block() { machine->sync_block(); }
inline char* shared_memory() { return machine->shared; }
inline float from_lane_xor(float x, int bits) { return machine->from_lane_xor(x, bits); }

inline unsigned high_product(unsigned x, unsigned y) { return static_cast<unsigned long long>(x) * y >> 32; }
inline float float_of_bits(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned bits_of_float(float x) { return __builtin_bit_cast(unsigned, x); }
inline double double_of_bits(long long bits) { return __builtin_bit_cast(double, bits); }
inline float quick_exp(float x) { return expf(x); }
inline float quick_divide(float x, float y) { return x / y; }
inline float widen_half(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short round_to_half(float x) { return __builtin_bit_cast(unsigned short, static_cast<_Float16>(x)); }
inline unsigned round_to_tf32(unsigned bits) {
  return (bits & 0x7F800000) == 0x7F800000 ? bits : (bits + 0x1000) & ~0x1FFFU;
}

inline void load_matrices(unsigned (&words)[4], const void* row) { machine->load_matrices(words, row, false); }
inline void load_transposed_matrices(unsigned (&words)[4], const void* row) {
  machine->load_matrices(words, row, true);
}

inline void multiply_halves(float (&sums)[4], const unsigned (&x)[4], unsigned y0, unsigned y1) {
  machine->multiply(emulator::Factors::Halves, sums, x, y0, y1);
}
inline void multiply_bfloats(float (&sums)[4], const unsigned (&x)[4], unsigned y0, unsigned y1) {
  machine->multiply(emulator::Factors::BFloats, sums, x, y0, y1);
}
inline void multiply_tf32(float (&sums)[4], const unsigned (&x)[4], unsigned y0, unsigned y1) {
  machine->multiply(emulator::Factors::Tf32, sums, x, y0, y1);
}

inline void start_copy(void* target, const void* source, bool exists) { machine->start_copy(target, source, exists); }
inline void close_copy_group() { machine->close_copy_group(); }
template <int kPending>
inline void wait_for_copies() {
  machine->wait_for_copies(kPending);
}

}  // namespace tenspeed::cuda
