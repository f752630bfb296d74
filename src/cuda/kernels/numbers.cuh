#pragma once

// Element types, and arithmetic on one element as the operators define it.

#include <machine.cuh>

#include "arguments.h"

namespace tenspeed::cuda {

struct Half {
  Half() = default;
  INLINE explicit Half(float x) : bits(round_to_half(x)) {}
  INLINE operator float() const { return widen_half(bits); }

  unsigned short bits;
};

struct BFloat16 {
  BFloat16() = default;
  INLINE explicit BFloat16(float x) {
    const unsigned wide = bits_of_float(x);
    bits = x != x ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16;
  }
  INLINE operator float() const { return float_of_bits(static_cast<unsigned>(bits) << 16); }

  unsigned short bits;
};

template <class A, class B>
constexpr bool kIsSame = false;
template <class A>
constexpr bool kIsSame<A, A> = true;

template <class T>
struct Computed {
  using Type = T;
};
template <>
struct Computed<Half> {
  using Type = float;
};
template <>
struct Computed<BFloat16> {
  using Type = float;
};
/// The type in which T is computed.
template <class T>
using Wide = typename Computed<T>::Type;

template <class T>
constexpr bool kIsFloating = kIsSame<Wide<T>, float> || kIsSame<T, double>;

INLINE float infinity() { return float_of_bits(0x7F800000); }

template <class T>
INLINE T highest() {
  if constexpr (kIsFloating<T>) {
    return infinity();
  } else if constexpr (kIsSame<T, bool>) {
    return true;
  } else {
    return static_cast<T>(~0ULL >> (64 - 8 * sizeof(T) + (static_cast<T>(-1) < 1 ? 1 : 0)));
  }
}

template <class T>
INLINE T lowest() {
  if constexpr (kIsFloating<T>) {
    return -infinity();
  } else {
    return !kIsSame<T, bool> && static_cast<T>(~highest<T>()) < 1 ? static_cast<T>(~highest<T>()) : T(0);
  }
}

/// As Cast does it: a float saturates at 32 or 64 bits, and NaN gives zero.
template <class To, class From>
INLINE Wide<To> cast(From x) {
  if constexpr (kIsFloating<To> || kIsSame<To, bool> || !kIsFloating<From>) {
    return static_cast<To>(static_cast<Wide<To>>(x));
  } else if constexpr (kIsSame<To, int> || kIsSame<To, long long>) {
    const auto least = static_cast<From>(lowest<To>());
    if (x >= least && x < -least) return static_cast<To>(x);
    return x > 0 ? highest<To>() : x < 0 ? lowest<To>() : 0;
  } else {
    if (sizeof(To) == 8 && x >= 0x1p63F) return x < 0x1p64F ? static_cast<To>(x) : highest<To>();
    return static_cast<To>(cast<long long>(x));
  }
}

/// These two pass NaN on.
template <class T>
INLINE T minimum(T x, T y) {
  return y < x || y != y ? y : x;
}
template <class T>
INLINE T maximum(T x, T y) {
  return y > x || y != y ? y : x;
}

template <class T>
INLINE T clamp(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

/// A total order, with NaN above all numbers.
template <class T>
INLINE bool sorts_before(T x, T y) {
  return x < y || (y != y && x == x);
}

template <class T>
INLINE T negated(T x) {
  if constexpr (kIsFloating<T>) {
    return -x;
  } else {
    return static_cast<T>(0ULL - x);
  }
}

template <class T>
INLINE T magnitude(T x) {
  return x < 0 ? negated(x) : x + T(0);
}

INLINE float sigmoid(float x) { return quick_divide(1, 1 + quick_exp(-x)); }
INLINE float softplus(float x) { return (x > 0 ? x : 0) + log1pf(expf(-fabsf(x))); }
INLINE float gelu(float x) { return 0.5F * x * (1 + erff(0.70710678F * x)); }
INLINE float gelu_by_tanh(float x) { return x * sigmoid(1.59576912F * (x + 0.044715F * x * x * x)); }

INLINE float activate(int kind, float alpha, float beta, float x) {
  switch (kind) {
    case kRelu:
      return x < 0 ? 0 : x;
    case kClip:
      return clamp(x, alpha, beta);
    case kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case kSigmoid:
      return sigmoid(x);
    case kTanh:
      return tanhf(x);
    case kHardSigmoid:
      return clamp(alpha * x + beta, 0.0F, 1.0F);
    case kHardSwish:
      return x * clamp(alpha * x + beta, 0.0F, 1.0F);
    case kSilu:
      return x * sigmoid(alpha * x);
    case kGelu:
      return gelu(x);
    case kGeluTanh:
      return gelu_by_tanh(x);
    default:
      return x;
  }
}

/// Chooses the activation once for all elements.
template <int kWidth, int kKind = kRelu>
INLINE void activate_all(const Epilogue& how, float (&x)[kWidth]) {
  if (how.activation == kKind) {
    UNROLL for (int i = 0; i < kWidth; ++i) x[i] = activate(kKind, how.alpha, how.beta, x[i]);
  } else if constexpr (kKind != kGeluTanh) {
    activate_all<kWidth, kKind + 1>(how, x);
  }
}

template <int kWidth>
INLINE void finish(const Epilogue& how, float (&sums)[kWidth], const float (&bias)[kWidth],
                   const float (&residual)[kWidth]) {
  UNROLL for (int i = 0; i < kWidth; ++i) {
    sums[i] = fmaf(how.scale, sums[i], bias[i]);
    if (!how.residual_last) sums[i] = fmaf(how.residual_scale, residual[i], sums[i]);
  }
  if (how.activation != kNoActivation) activate_all(how, sums);
  UNROLL for (int i = 0; i < kWidth; ++i) sums[i] += how.residual_last ? residual[i] : 0;
}

INLINE void report(const FaultSink& sink, Fault::Kind kind, Offset value, Offset limit) {
  *sink.fault = {kind, sink.site, value, limit};
}

/// Counts a negative index from the end. One that is out of range is reported, and replaced by 0.
INLINE Offset resolve_index(const FaultSink& sink, Offset index, Offset size) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  report(sink, Fault::kIndex, index, size);
  return 0;
}

/// A divisor that is safe to use.
template <class T>
INLINE T checked_divisor(const FaultSink& sink, T x, T y) {
  if constexpr (!kIsFloating<T>) {
    if (y == 0 || (lowest<T>() != 0 && x == lowest<T>() && y == static_cast<T>(-1))) {
      report(sink, Fault::kDivision, x, y);
      return 1;
    }
  }
  return y;
}

template <class T>
INLINE T remainder_of(const FaultSink& sink, T x, T y, bool truncates) {
  T rest;
  if constexpr (kIsFloating<T>) {
    rest = fmodf(x, y);
  } else {
    rest = x % checked_divisor(sink, x, y);
  }
  if (truncates) return rest;
  if (rest == 0) return y < 0 ? negated(T(0)) : T(0);
  return (rest < 0) == (y < 0) ? rest : static_cast<T>(rest + y);
}

}  // namespace tenspeed::cuda
