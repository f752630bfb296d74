#pragma once

#include "runtime/kernel.h"

namespace tenspeed {

/// Kernels that move a dense tensor to, from or within the device of their step.
KernelPtr upload_kernel();
KernelPtr download_kernel();
KernelPtr device_copy_kernel();

}  // namespace tenspeed
