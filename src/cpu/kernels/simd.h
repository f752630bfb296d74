#pragma once

#include <hwy/highway.h>

#include "cpu/kernels/functions.h"
#ifdef __wasm_relaxed_simd__
#include "cpu/kernels/wasm/fused.h"
#endif

// For loops over registers, which must disappear.
#define TENSPEED_UNROLL _Pragma("GCC unroll 32")
#define TENSPEED_INLINE_LAMBDA __attribute__((always_inline))
// Hides where a pointer or counter came from, so that the compiler keeps stepping it instead of precomputing an offset
// for each use, more of them than there are registers.
#define TENSPEED_KEEP_RUNNING(variable) asm volatile("" : "+r"(variable))

namespace tenspeed::cpu::TENSPEED_ISA {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;
using Vector = hn::Vec<decltype(kFloats)>;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);

// With 16 registers, 6 x 2 accumulators, 2 weight vectors and a broadcast fill 15. With 32, 6 x 4 fill 29.
// WebAssembly counts on 15, and needs one of them for each product that is not fused.
#if HWY_ARCH_WASM && !defined(__wasm_relaxed_simd__)
constexpr int kTileRows = 5;
#else
constexpr int kTileRows = 6;
#endif
constexpr int kTileVectors = kLanes == 8 || HWY_ARCH_WASM ? 2 : 4;
constexpr int64_t kPanelWidth = kTileVectors * kLanes;

constexpr float kInfinity = __builtin_inff();

HWY_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
HWY_INLINE int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector zero() { return hn::Zero(kFloats); }
HWY_INLINE float lane_sum(Vector v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }

HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector v, float* to) { hn::StoreU(v, kFloats, to); }

/// `sum += a * b`, in the sum's own register and in program order. With nearly all registers taken, a compiler that is
/// free to choose either one spills inside the loop.
HWY_INLINE void accumulate(Vector& sum, Vector a, Vector b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_NEON
  asm volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
#elif HWY_ARCH_WASM
  sum = hn::MulAdd(a, b, sum);
  TENSPEED_KEEP_RUNNING(sum.raw);
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// Memory access for a whole vector.
struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE void store(Vector v, float* to) const { hn::StoreU(v, kFloats, to); }
  HWY_INLINE Vector or_else(Vector v, Vector /*other*/) const { return v; }
};

/// Memory access for the first `count` lanes, fewer than all. The others load as zero.
struct Partial {
  int64_t count;

  HWY_INLINE Vector load(const float* from) const {
// Elsewhere, Highway loads the whole vector and then masks it.
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
    float lanes[kLanes] = {};
    for (int64_t i = 0; i < count; ++i) lanes[i] = from[i];
    return hn::LoadU(kFloats, lanes);
#endif
  }

  HWY_INLINE void store(Vector v, float* to) const {
#if HWY_TARGET == HWY_AVX3
    hn::BlendedStore(v, hn::FirstN(kFloats, count), kFloats, to);
#else
    // AVX2's masked store takes dozens of cycles on AMD's cores.
    float lanes[kLanes];
    hn::StoreU(v, kFloats, lanes);
    int64_t done = 0;
    TENSPEED_UNROLL
    for (int64_t piece = kLanes / 2; piece > 0; piece /= 2) {
      if ((count & piece) == 0) continue;
      __builtin_memcpy(to + done, lanes + done, piece * sizeof(float));
      done += piece;
    }
#endif
  }

  HWY_INLINE Vector or_else(Vector v, Vector other) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), v, other);
  }
};

/// Calls `body(position, access)` for each vector of a run.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) body(i, Whole{});
  if (kLanes > 1 && i < count) body(i, Partial{count - i});
}

/// Both keep a NaN in `x`. The x86 instructions return their second operand if either is one.
#if HWY_ARCH_WASM
HWY_INLINE Vector at_least(Vector x, Vector low) { return {wasm_f32x4_pmax(x.raw, low.raw)}; }
HWY_INLINE Vector at_most(Vector x, Vector high) { return {wasm_f32x4_pmin(x.raw, high.raw)}; }
#else
HWY_INLINE Vector at_least(Vector x, Vector low) {
  return HWY_ARCH_X86 && kLanes > 4 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x);
}
HWY_INLINE Vector at_most(Vector x, Vector high) {
  return HWY_ARCH_X86 && kLanes > 4 ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}
#endif
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) { return at_most(at_least(x, low), high); }

/// Of lanes that are not NaN. Highway's emulated vectors start from the extreme finite float, and so lose an infinity.
HWY_INLINE float lane_max(Vector v) {
  if (HWY_TARGET == HWY_EMU128 && hn::AllTrue(kFloats, v == splat(-kInfinity))) return -kInfinity;
  return hn::GetLane(hn::MaxOfLanes(kFloats, v));
}
HWY_INLINE float lane_min(Vector v) { return -lane_max(hn::Neg(v)); }

/// All bits set, which is a NaN, in the lanes where `x` is one.
HWY_INLINE Vector nan_lanes(Vector x) { return hn::VecFromMask(kFloats, hn::IsNaN(x)); }
/// Both keep a NaN in either operand.
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::Or(at_least(a, b), nan_lanes(b)); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::Or(at_most(a, b), nan_lanes(b)); }

}  // namespace tenspeed::cpu::TENSPEED_ISA
