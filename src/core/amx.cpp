#include "core/amx.h"

#if defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace tenspeed {

bool may_use_amx() {
#if defined(__x86_64__) && defined(__linux__)
  static const bool kIsAllowed = [] {
    constexpr unsigned kBf16TilesAndBytes = 1U << 22 | 1U << 24 | 1U << 25;
    constexpr long kRequestPermission = 0x1023;
    constexpr long kTileData = 18;
    unsigned unused = 0;
    unsigned features = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    return (features & kBf16TilesAndBytes) == kBf16TilesAndBytes &&
           syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  }();
  return kIsAllowed;
#else
  return false;
#endif
}

}  // namespace tenspeed
