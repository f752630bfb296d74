#pragma once

#include <cstdint>

namespace tenspeed {

/// How a tensor of bytes stands for the numbers `(byte - zero) * scale`.
struct Quantization {
  float scale = 1;
  int32_t zero = 0;
  bool is_signed = false;

  bool operator==(const Quantization&) const = default;
};

}  // namespace tenspeed
