#pragma once

#include "diagnose/subject.h"
#include "text.h"

namespace tenspeed::python {

/// From the dict that `tenspeed.diagnose._common.describe_subject` makes, which must last as long as the result.
/// The result may be used without the GIL. Its progress also looks for Ctrl-C, and throws nb::python_error for it.
diagnose::Subject read_subject(const nb::dict& described);

/// A copy of what Python gave for that input or output. Errors start with `role` and the port's name.
Value read_port_value(std::string_view role, const Port& port, nb::handle object);

}  // namespace tenspeed::python
