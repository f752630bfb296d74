#pragma once

// Transcendental functions, to a few units in the last place. All keep NaN.

#include "cpu/kernels/simd.h"

namespace tenspeed::cpu::TENSPEED_ISA {

/// Coefficients from the constant term up.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// e^x for x in [-88, 89]. It is zero below -87.7, so never denormal, and infinite above 88.4.
HWY_INLINE Vector exp_in_range(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the exponent's bias on top.
  const Vector shift = splat(12582912.0F + 127);
  const Vector shifted_power = hn::MulAdd(x, splat(1.44269504F), shift);
  const Vector power = shifted_power - shift;
  // ln 2 in two parts, the first so short that its product is exact.
  const Vector rest = hn::NegMulAdd(power, splat(-2.12194440e-4F), hn::NegMulAdd(power, splat(0.693359375F), x));
  const Vector scale = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kInts, shifted_power)));
  // A minimax fit on [-ln 2 / 2, ln 2 / 2], within 1e-7.
  return scale * polynomial(rest, 1.0F, 0.999999707F, 0.499991492F, 0.166676364F, 0.0418979709F, 0.00829032423F);
}

HWY_INLINE Vector exp_of_negative(Vector x) { return exp_in_range(at_least(x, splat(-88))); }
HWY_INLINE Vector exp_saturating(Vector x) { return exp_in_range(clamp(x, splat(-88), splat(89))); }

/// Over the whole range of floats, denormals included.
HWY_INLINE Vector exp(Vector x) {
  const Vector half = exp_saturating(x * splat(0.5F));
  return half * half;
}

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / (splat(1) + exp_saturating(hn::Neg(x))); }

/// `x * sigmoid(gate)`
HWY_INLINE Vector gated(Vector x, Vector gate) { return x / (splat(1) + exp_saturating(hn::Neg(gate))); }

HWY_INLINE Vector tanh(Vector x) {
  const Vector far = splat(1) - splat(2) / (exp_saturating(x + x) + splat(1));
  const Vector near = x * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return hn::IfThenElse(hn::Abs(x) < splat(0.3F), near, far);
}

/// The standard normal distribution's mass beyond `t`, for t >= 0.
HWY_INLINE Vector normal_tail(Vector t) {
  // A fit of its logarithm, weighted so that the result is within 5e-8. At 12 it is far below the smallest float.
  return exp_of_negative(polynomial(at_most(t, splat(12)), -0.693147181F, -0.797888043F, -0.318267489F, -0.0365035569F,
                                    0.00508874531F, -0.000257740437F, -5.71309119e-5F, 1.16255818e-5F,
                                    -6.50289411e-7F));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector far = hn::CopySignToAbs(hn::NegMulAdd(splat(2), normal_tail(size * splat(1.41421356F)), splat(1)), x);
  const Vector series = polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  return hn::IfThenElse(size < splat(0.5F), x * splat(1.12837917F) * series, far);
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(x < zero(), tail, splat(1) - tail);
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  // (1 + tanh(u)) / 2 = sigmoid(2u)
  constexpr float kFactor = 2 * 0.797884561F;
  return gated(x, x * polynomial(x * x, kFactor, kFactor * 0.044715F));
}

/// Calls `use(function)` with the activation as a function of a vector.
template <class Use>
HWY_INLINE void with_activation(const Activation& activation, const Use& use) {
  using Kind = Activation::Kind;
  const Vector alpha = splat(activation.alpha);
  const Vector beta = splat(activation.beta);
  const auto ramp = [=](Vector x)
                        TENSPEED_INLINE_LAMBDA { return clamp(hn::MulAdd(x, alpha, beta), zero(), splat(1)); };
  switch (activation.kind) {
    case Kind::None:
      return use([](Vector x) TENSPEED_INLINE_LAMBDA { return x; });
    case Kind::Relu:
      return use([](Vector x) TENSPEED_INLINE_LAMBDA { return at_least(x, zero()); });
    case Kind::Clip:
      return use([=](Vector x) TENSPEED_INLINE_LAMBDA { return clamp(x, alpha, beta); });
    case Kind::LeakyRelu:
      return use([=](Vector x) TENSPEED_INLINE_LAMBDA { return hn::IfThenElse(x < zero(), x * alpha, x); });
    case Kind::Sigmoid:
      return use([](Vector x) TENSPEED_INLINE_LAMBDA { return sigmoid(x); });
    case Kind::Tanh:
      return use([](Vector x) TENSPEED_INLINE_LAMBDA { return tanh(x); });
    case Kind::HardSigmoid:
      return use(ramp);
    case Kind::HardSwish:
      return use([=](Vector x) TENSPEED_INLINE_LAMBDA { return x * ramp(x); });
    case Kind::Silu:
      return use([=](Vector x) TENSPEED_INLINE_LAMBDA { return gated(x, x * alpha); });
    case Kind::Gelu:
      return use([](Vector x) TENSPEED_INLINE_LAMBDA { return gelu(x); });
    case Kind::GeluTanh:
      return use([](Vector x) TENSPEED_INLINE_LAMBDA { return gelu_tanh(x); });
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
