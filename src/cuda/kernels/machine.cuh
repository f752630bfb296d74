#pragma once

// All that the kernels know of the GPU. The tests put a version for the CPU in its place.

#define KERNEL(threads, Arguments) \
  extern "C" __global__ void __launch_bounds__(threads) run(const __grid_constant__ Arguments a)
#define INLINE __forceinline__
#define UNROLL _Pragma("unroll")

namespace tenspeed::cuda {

INLINE int thread_index() { return threadIdx.x; }
INLINE unsigned block_index() { return blockIdx.x; }
INLINE void sync_block() { __syncthreads(); }

INLINE char* shared_memory() {
  extern __shared__ __align__(16) char memory[];
  return memory;
}

INLINE float from_lane_xor(float x, int bits) { return __shfl_xor_sync(~0U, x, bits); }

INLINE unsigned high_product(unsigned x, unsigned y) { return __umulhi(x, y); }
INLINE float float_of_bits(unsigned bits) { return __uint_as_float(bits); }
INLINE unsigned bits_of_float(float x) { return __float_as_uint(x); }
INLINE double double_of_bits(long long bits) { return __longlong_as_double(bits); }
INLINE float quick_exp(float x) { return __expf(x); }
INLINE float quick_divide(float x, float y) { return __fdividef(x, y); }

INLINE float widen_half(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

INLINE unsigned short round_to_half(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

INLINE unsigned shared_address(const void* pointer) { return static_cast<unsigned>(__cvta_generic_to_shared(pointer)); }

/// Four matrices of 8 rows by 16 bytes. Lane `8 * m + r` points at row `r` of matrix `m`. Each lane gets word
/// `lane % 4` of row `lane / 4` of each.
INLINE void load_matrices(unsigned (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

/// The same, with each matrix of 16-bit elements transposed.
INLINE void load_transposed_matrices(unsigned (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

// Each `multiply` adds the product of 16 rows and 8 columns, 32 bytes deep, to a warp's sums.
#if __CUDA_ARCH__ >= 800

#define TENSPEED_MULTIPLY(name, instruction)                                           \
  INLINE void name(float(&sums)[4], const unsigned(&x)[4], unsigned y0, unsigned y1) { \
    asm volatile(instruction " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"  \
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])          \
                 : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y0), "r"(y1));      \
  }
TENSPEED_MULTIPLY(multiply_halves, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
TENSPEED_MULTIPLY(multiply_bfloats, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
TENSPEED_MULTIPLY(multiply_tf32, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")

INLINE unsigned round_to_tf32(unsigned bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(__uint_as_float(bits)));
  return bits;
}

/// Starts copying 16 bytes to shared memory, or zeros in their place.
INLINE void start_copy(void* target, const void* source, bool exists) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(target)), "l"(source),
               "r"(exists ? 16 : 0)
               : "memory");
}
INLINE void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }
/// Waits for all of this thread's groups but the latest few.
template <int kPending>
INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

#else

INLINE void multiply_halves(float (&sums)[4], const unsigned (&x)[4], unsigned y0, unsigned y1) {
  UNROLL for (int i = 0; i < 2; ++i) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(x[2 * i]), "r"(x[2 * i + 1]), "r"(i == 0 ? y0 : y1));
  }
}

// The host never asks an older GPU for these.
void multiply_bfloats(float (&sums)[4], const unsigned (&x)[4], unsigned y0, unsigned y1);
void multiply_tf32(float (&sums)[4], const unsigned (&x)[4], unsigned y0, unsigned y1);
unsigned round_to_tf32(unsigned bits);

INLINE void start_copy(void* target, const void* source, bool exists) {
  *static_cast<int4*>(target) = exists ? *static_cast<const int4*>(source) : int4{};
}
INLINE void close_copy_group() {}
template <int kPending>
INLINE void wait_for_copies() {}

#endif

}  // namespace tenspeed::cuda
