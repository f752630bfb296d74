#pragma once

#include "tenspeed/tensor.h"
#include "text.h"

namespace tenspeed::python {

/// What an OrtValue holds instead of an array.
struct GpuTensor {
  Tensor tensor;
  int device;
};

/// Null unless the object is one, or an OrtValue that holds one.
const GpuTensor* gpu_tensor_of(nb::handle object);

/// The submodule `gpu`.
void bind_gpu(nb::module_& module);

}  // namespace tenspeed::python
