#pragma once

// Transcendental functions, to a few units in the last place. All keep NaN. Each takes a Batch.

#include "cpu/kernels/batch.h"

namespace tenspeed::cpu::TENSPEED_ISA {

constexpr float kLog2E = 1.44269504F;
// Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the exponent's bias on top.
constexpr float kRoundingShift = 12582912.0F + 127;

/// Coefficients from the constant term up.
template <class V, class... Rest>
HWY_INLINE V polynomial(V x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return multiply_add(polynomial(x, rest...), x, first);
  }
}

/// e^x for x in [-88, 89]. It is zero below -87.7, so never denormal, and infinite above 88.4.
template <class V>
HWY_INLINE V exp_in_range(V x) {
  const V shifted_power = multiply_add(x, kLog2E, kRoundingShift);
  const V power = shifted_power - kRoundingShift;
  // ln 2 in two parts, the first so short that its product is exact.
  const V rest = multiply_add(power, 2.12194440e-4F, multiply_add(power, -0.693359375F, x));
  // A minimax fit on [-ln 2 / 2, ln 2 / 2], within 1e-7.
  return low_bits_as_exponent(shifted_power) *
         polynomial(rest, 1.0F, 0.999999707F, 0.499991492F, 0.166676364F, 0.0418979709F, 0.00829032423F);
}

template <class V>
HWY_INLINE V exp_of_negative(V x) {
  return exp_in_range(at_least(x, -88));
}

template <class V>
HWY_INLINE V exp_saturating(V x) {
  return exp_in_range(at_most(at_least(x, -88), 89));
}

/// Over the whole range of floats, denormals included.
template <class V>
HWY_INLINE V exp(V x) {
  const V half = exp_saturating(x * 0.5F);
  return half * half;
}

/// e^x - 1, for x <= 0.
template <class V>
HWY_INLINE V exp_minus_one(V x) {
  const V near =
      x * polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040, 1.0F / 40320);
  return if_less(x, -0.5F, exp_of_negative(x) - 1, near);
}

/// log(1 + x) for x in [-0.5, 1], as a series in x / (x + 2).
template <class V>
HWY_INLINE V log_of_one_plus(V x) {
  const V ratio = x / (x + 2);
  return ratio * polynomial(ratio * ratio, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
}

template <class V>
HWY_INLINE V log(V x) {
  constexpr float kLeastNormal = 0x1p-126F;
  const V normal = if_less(x, kLeastNormal, x * 0x1p23F, x);
  const V exponent = nearest_exponent(normal) - if_less(x, kLeastNormal, 23, 0);
  const V result = multiply_add(exponent, 0.693147181F, log_of_one_plus(nearest_fraction(normal) - 1));
  return if_less(x, kInfinity, if_less(0, x, result, if_less(x, 0, __builtin_nanf(""), -kInfinity)), x);
}

template <class V>
HWY_INLINE V softplus(V x) {
  return at_least(x, 0) + log_of_one_plus(exp_of_negative(0 - abs(x)));
}

template <class V>
HWY_INLINE V mish(V x) {
  // tanh(log(1 + e)) = n / (n + 2), with n = e (e + 2). From 20 up, that is 1.
  const V power = exp(at_most(x, 20));
  const V n = power * (power + 2);
  return x * (n / (n + 2));
}

/// `x * sigmoid(gate)`. With no second part of ln 2, the error grows with the gate: 1e-6 of a result below 1e-30.
template <class V>
HWY_INLINE V gated(V x, V gate) {
  const V bounded = at_most(at_least(gate, -89), 88);
  const V shifted_power = multiply_add(bounded, -kLog2E, kRoundingShift);
  const V rest = multiply_add(bounded, -kLog2E, kRoundingShift - shifted_power);
  // The fit of `exp_in_range`, in base 2.
  const V fraction = polynomial(rest, 1.0F, 0.693146977F, 0.240222419F, 0.0555073381F, 0.00967152224F, 0.00132647424F);
  return x / multiply_add(low_bits_as_exponent(shifted_power), fraction, 1);
}

template <class V>
HWY_INLINE V sigmoid(V x) {
  return 1 / (exp_saturating(0 - x) + 1);
}

template <class V>
HWY_INLINE V tanh(V x) {
  const V far = 1 - 2 / (exp_saturating(x + x) + 1);
  const V near = x * polynomial(x * x, 1.0F, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return if_less(abs(x), 0.3F, near, far);
}

/// The standard normal distribution's mass beyond `t`, for t >= 0.
template <class V>
HWY_INLINE V normal_tail(V t) {
  // A fit of its logarithm, weighted so that the result is within 5e-8. At 12 it is far below the smallest float.
  return exp_of_negative(polynomial(at_most(t, 12), -0.693147181F, -0.797888043F, -0.318267489F, -0.0365035569F,
                                    0.00508874531F, -0.000257740437F, -5.71309119e-5F, 1.16255818e-5F,
                                    -6.50289411e-7F));
}

template <class V>
HWY_INLINE V erf(V x) {
  const V far = multiply_add(normal_tail(abs(x) * 1.41421356F), -2, 1);
  const V series = polynomial(x * x, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  return if_less(abs(x), 0.5F, x * 1.12837917F * series, if_less(x, 0, 0 - far, far));
}

template <class V>
HWY_INLINE V gelu(V x) {
  // A fit of the tail's inverse eighth root needs no exponential. It is within 2e-7, and overflows to a tail of zero.
  V inverse = polynomial(abs(x), 1.0F, 0.0997323543F, 0.04479127F, 0.00858223252F, 0.000995613867F, 9.9423356e-5F,
                         0.000102589394F, -1.78001701e-5F, 3.01960949e-6F);
  inverse = inverse * inverse;
  inverse = inverse * inverse;
  const V tail = 0.5F / (inverse * inverse);
  return x * if_less(x, 0, tail, 1 - tail);
}

template <class V>
HWY_INLINE V gelu_tanh(V x) {
  // (1 + tanh(u)) / 2 = sigmoid(2u)
  constexpr float kFactor = 2 * 0.797884561F;
  return gated(x, x * polynomial(x * x, kFactor, kFactor * 0.044715F));
}

constexpr float kMostWaveAngle = 4096;

/// For angles below `kMostWaveAngle`.
template <bool kIsCosine, class V>
HWY_INLINE V sine_or_cosine(V x) {
  const auto rounded = [](V value) TENSPEED_INLINE_LAMBDA { return (value + kRoundingShift) - kRoundingShift; };
  constexpr float kPhase = kIsCosine ? 0.5F : 0;
  const V half_turns = rounded(multiply_add(x, 0.318309886F, kPhase));
  // The distance from the nearest zero. Pi comes in parts so short that all products but the last are exact.
  const V zero_at = half_turns - kPhase;
  V rest = multiply_add(zero_at, -3.140625F, x);
  rest = multiply_add(zero_at, -9.67502593994e-4F, rest);
  rest = multiply_add(zero_at, -1.5099067241e-07F, rest);
  rest = multiply_add(zero_at, -5.12656584e-12F, rest);
  const V turns = half_turns * 0.5F;
  const V sign = multiply_add(abs(turns - rounded(turns)), -4, 1);
  return sign * rest *
         polynomial(rest * rest, 1.0F, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880, -1.0F / 39916800);
}

/// Calls `use(function)` with the activation as a function of a batch.
template <class Use>
HWY_INLINE void with_activation(const Activation& activation, const Use& use) {
  using Kind = Activation::Kind;
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  const auto ramp = [=](auto x)
                        TENSPEED_INLINE_LAMBDA { return at_most(at_least(multiply_add(x, alpha, beta), 0), 1); };
  switch (activation.kind) {
    case Kind::None:
      return use([](auto x) TENSPEED_INLINE_LAMBDA { return x; });
    case Kind::Relu:
      return use([](auto x) TENSPEED_INLINE_LAMBDA { return at_least(x, 0); });
    case Kind::Clip:
      return use([=](auto x) TENSPEED_INLINE_LAMBDA { return at_most(at_least(x, alpha), beta); });
    case Kind::LeakyRelu:
      return use([=](auto x) TENSPEED_INLINE_LAMBDA { return if_less(x, 0, x * alpha, x); });
    case Kind::Sigmoid:
      return use([](auto x) TENSPEED_INLINE_LAMBDA { return sigmoid(x); });
    case Kind::Tanh:
      return use([](auto x) TENSPEED_INLINE_LAMBDA { return tanh(x); });
    case Kind::HardSigmoid:
      return use(ramp);
    case Kind::HardSwish:
      return use([=](auto x) TENSPEED_INLINE_LAMBDA { return x * ramp(x); });
    case Kind::Silu:
      if (alpha == 1) return use([](auto x) TENSPEED_INLINE_LAMBDA { return gated(x, x); });
      return use([=](auto x) TENSPEED_INLINE_LAMBDA { return gated(x, x * alpha); });
    case Kind::Gelu:
      return use([](auto x) TENSPEED_INLINE_LAMBDA { return gelu(x); });
    case Kind::GeluTanh:
      return use([](auto x) TENSPEED_INLINE_LAMBDA { return gelu_tanh(x); });
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
