#pragma once

#include "text.h"

namespace tenspeed::python {

// NumPy's own DLPack functions lack bfloat16, and take no bare capsule.

/// An array or a GpuTensor on the memory of a capsule, or of an object that has `__dlpack__`. A read-only one on the
/// host is copied.
nb::object array_from_dlpack(nb::handle source);
/// A capsule on the memory of a contiguous array or a GpuTensor.
nb::object array_to_dlpack(nb::handle array);

}  // namespace tenspeed::python
