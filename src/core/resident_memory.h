#pragma once

#include <cstdint>

namespace tenspeed {

/// The process's bytes in RAM, once the heap has given back what it can. 0 where the system does not say.
int64_t resident_bytes();

}  // namespace tenspeed
