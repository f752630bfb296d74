#pragma once

// What the optional 16-bit floats of Arm64 replace in the baseline's table.

#include "cpu/kernels/kernels.h"

namespace tenspeed::cpu::baseline {

extern const PairProducts kBf16Products;
extern const PairProducts kFp16Products;

}  // namespace tenspeed::cpu::baseline
