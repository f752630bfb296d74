#pragma once

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {

constexpr int32_t kRootOfHalfBits = 0x3F3504F3;

/// Vectors that go through a calculation side by side. One alone waits for each step of a polynomial, and the processor
/// does not look far enough ahead to overlap the next.
template <int kCount>
struct Batch {
  Vector at[kCount];

  Batch() = default;
  HWY_INLINE Batch(float value) {
    TENSPEED_UNROLL
    for (Vector& vector : at) vector = splat(value);
  }

  /// Calls `function(i)` for each vector.
  template <class Function>
  static HWY_INLINE Batch of(const Function& function) {
    Batch result;
    TENSPEED_UNROLL
    for (int i = 0; i < kCount; ++i) result.at[i] = function(i);
    return result;
  }

#define TENSPEED_EACH(expression) of([&](int i) TENSPEED_INLINE_LAMBDA { return expression; })
  // clang-format off
  friend HWY_INLINE Batch operator+(Batch a, Batch b) { return TENSPEED_EACH(a.at[i] + b.at[i]); }
  friend HWY_INLINE Batch operator-(Batch a, Batch b) { return TENSPEED_EACH(a.at[i] - b.at[i]); }
  friend HWY_INLINE Batch operator*(Batch a, Batch b) { return TENSPEED_EACH(a.at[i] * b.at[i]); }
  friend HWY_INLINE Batch operator/(Batch a, Batch b) { return TENSPEED_EACH(a.at[i] / b.at[i]); }
  friend HWY_INLINE Batch abs(Batch x) { return TENSPEED_EACH(hn::Abs(x.at[i])); }
  friend HWY_INLINE Batch negative(Batch x) { return TENSPEED_EACH(hn::Neg(x.at[i])); }
  friend HWY_INLINE Batch sqrt(Batch x) { return TENSPEED_EACH(hn::Sqrt(x.at[i])); }
  friend HWY_INLINE Batch at_least(Batch x, Batch low) { return TENSPEED_EACH(at_least(x.at[i], low.at[i])); }
  friend HWY_INLINE Batch at_most(Batch x, Batch high) { return TENSPEED_EACH(at_most(x.at[i], high.at[i])); }
  friend HWY_INLINE Batch maximum(Batch a, Batch b) { return TENSPEED_EACH(maximum(a.at[i], b.at[i])); }
  friend HWY_INLINE Batch minimum(Batch a, Batch b) { return TENSPEED_EACH(minimum(a.at[i], b.at[i])); }
  // clang-format on
  friend HWY_INLINE Batch multiply_add(Batch a, Batch b, Batch c) {
    return TENSPEED_EACH(hn::MulAdd(a.at[i], b.at[i], c.at[i]));
  }
  friend HWY_INLINE Batch if_less(Batch a, Batch b, Batch yes, Batch no) {
    return TENSPEED_EACH(hn::IfThenElse(a.at[i] < b.at[i], yes.at[i], no.at[i]));
  }
  friend HWY_INLINE Batch low_bits_as_exponent(Batch x) {
    return TENSPEED_EACH(hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, x.at[i]))));
  }
  /// The power of two that brings a positive, normal number to between the roots of 1/2 and of 2.
  friend HWY_INLINE Batch nearest_exponent(Batch x) {
    return TENSPEED_EACH(
        hn::ConvertTo(kFloats, hn::ShiftRight<23>(hn::BitCast(kInts, x.at[i]) - hn::Set(kInts, kRootOfHalfBits))));
  }
  /// What it is brought to.
  friend HWY_INLINE Batch nearest_fraction(Batch x) {
    const auto root = hn::Set(kInts, kRootOfHalfBits);
    return TENSPEED_EACH(
        hn::BitCast(kFloats, ((hn::BitCast(kInts, x.at[i]) - root) & hn::Set(kInts, 0x7FFFFF)) + root));
  }
#undef TENSPEED_EACH
};

/// Memory access for a batch of neighbouring vectors.
template <int kCount, class Access>
struct BatchAccess {
  using Values = Batch<kCount>;
  Access each;

  HWY_INLINE Values load(const float* from) const {
    return Values::of([&](int i) TENSPEED_INLINE_LAMBDA { return each.load(from + i * kLanes); });
  }
  HWY_INLINE void store(Values values, float* to) const {
    TENSPEED_UNROLL
    for (int i = 0; i < kCount; ++i) each.store(values.at[i], to + i * kLanes);
  }
  /// Replaces the lanes beyond the end.
  HWY_INLINE Values or_else(Values values, float other) const {
    return Values::of([&](int i) TENSPEED_INLINE_LAMBDA { return each.or_else(values.at[i], splat(other)); });
  }
};

constexpr int kBatch = 4;

/// Calls `body(position, access)` for each batch of a run; the last vectors come one at a time.
template <class Body>
HWY_INLINE void for_each_batch(int64_t count, const Body& body) {
  int64_t i = 0;
  for (; i + kBatch * kLanes <= count; i += kBatch * kLanes) body(i, BatchAccess<kBatch, Whole>{});
  for_each_vector(count - i, [&](int64_t j, auto access)
                                 TENSPEED_INLINE_LAMBDA { body(i + j, BatchAccess<1, decltype(access)>{access}); });
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
