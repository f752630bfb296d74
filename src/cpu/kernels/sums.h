#pragma once

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {

/// Whether a kernel can do the whole epilogue in its registers: the residual comes first, and the activation is cheap.
HWY_INLINE bool fits_registers(const Epilogue& epilogue) {
  using Kind = Activation::Kind;
  const Kind kind = epilogue.activation.kind;
  const bool is_cheap = kind == Kind::Relu || kind == Kind::Clip || kind == Kind::HardSwish;
  return kind == Kind::None || (is_cheap && !epilogue.residual_last);
}

/// A tile of results in registers.
template <int kRows, int kVectors>
struct Sums {
  Vector at[kRows][kVectors];

  /// Calls `visit(sum, address)` with each sum's place in a matrix.
  template <class Float, class Visit>
  HWY_INLINE void beside(Float* matrix, int64_t pitch, const Visit& visit) {
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r, matrix += pitch) {
      TENSPEED_KEEP_RUNNING(matrix);
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(at[r][v], matrix + v * kLanes);
    }
  }

  HWY_INLINE void add(const float* matrix, int64_t pitch) {
    beside(matrix, pitch, [](Vector& sum, const float* from) TENSPEED_INLINE_LAMBDA { sum += load(from); });
  }

  HWY_INLINE void store_to(float* matrix, int64_t pitch) {
    beside(matrix, pitch, [](Vector& sum, float* to) TENSPEED_INLINE_LAMBDA { store(sum, to); });
  }

  /// Replaces each sum by `function(sum, vector)`.
  template <class Function>
  HWY_INLINE void apply(const Function& function) {
    TENSPEED_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TENSPEED_UNROLL
      for (int v = 0; v < kVectors; ++v) at[r][v] = function(at[r][v], v);
    }
  }

  /// For those that `fits_registers` allows.
  HWY_INLINE void activate(const Activation& activation) {
    if (activation.kind == Activation::Kind::None) return;
    if (activation.kind == Activation::Kind::Relu) {
      return apply([](Vector sum, int) TENSPEED_INLINE_LAMBDA { return at_least(sum, zero()); });
    }
    const Vector alpha = splat(activation.alpha);
    const Vector beta = splat(activation.beta);
    if (activation.kind == Activation::Kind::Clip) {
      return apply([&](Vector sum, int) TENSPEED_INLINE_LAMBDA { return clamp(sum, alpha, beta); });
    }
    apply([&](Vector sum, int)
              TENSPEED_INLINE_LAMBDA { return sum * clamp(hn::MulAdd(sum, alpha, beta), zero(), splat(1)); });
  }
};

}  // namespace tenspeed::cpu::TENSPEED_ISA
