#pragma once

#include "text.h"

namespace tenspeed::python {

/// Adds the class that tenspeed.quantization wraps.
void bind_quantization(nb::module_& module);

}  // namespace tenspeed::python
