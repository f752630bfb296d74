#pragma once

namespace tenspeed {

/// The optional instructions that all cores of an Arm64 processor have.
struct ArmFeatures {
  bool fp16 = false;
  bool dotprod = false;
  bool i8mm = false;
  bool bf16 = false;
};

/// None on other processors, and on systems other than Linux.
ArmFeatures arm_features();

}  // namespace tenspeed
