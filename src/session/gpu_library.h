#pragma once

#include "runtime/gpu_library.h"

namespace tenspeed {

/// Opens it on the first call. Throws EPFail, saying what is missing, where no GPU can be used.
GpuLibrary& gpu_library();

}  // namespace tenspeed
