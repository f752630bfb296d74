#pragma once

#include <cstdint>

namespace tenspeed {

/// A function of one element that a kernel can apply to its result while that is still in registers.
struct Activation {
  enum class Kind : uint8_t {
    None,
    Relu,
    Clip,         ///< min(max(x, alpha), beta)
    LeakyRelu,    ///< x < 0 ? alpha * x : x
    Sigmoid,      ///< 1 / (1 + exp(-x))
    Tanh,         ///< tanh(x)
    HardSigmoid,  ///< clip(alpha * x + beta, 0, 1)
    HardSwish,    ///< x * clip(alpha * x + beta, 0, 1)
    Silu,         ///< x * sigmoid(alpha * x)
    Gelu,         ///< x * (1 + erf(x / sqrt(2))) / 2
    GeluTanh,     ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
  };

  Kind kind = Kind::None;
  float alpha = 0;
  float beta = 0;
};

}  // namespace tenspeed
