#pragma once

#include "tenspeed/options.h"
#include "text.h"

namespace tenspeed::python {

/// From the dict that `tenspeed._options.native_settings` makes, which must last as long as the result.
SessionOptions read_session_options(const nb::dict& settings);

}  // namespace tenspeed::python
