#include "core/arm_features.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace tenspeed {

ArmFeatures arm_features() {
#if defined(__aarch64__) && defined(__linux__)
  const auto first = getauxval(AT_HWCAP);
  const auto second = getauxval(AT_HWCAP2);
  return {.fp16 = (first & HWCAP_ASIMDHP) != 0,
          .dotprod = (first & HWCAP_ASIMDDP) != 0,
          .i8mm = (second & HWCAP2_I8MM) != 0,
          .bf16 = (second & HWCAP2_BF16) != 0};
#else
  return {};
#endif
}

}  // namespace tenspeed
