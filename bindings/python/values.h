#pragma once

#include "arrays.h"
#include "tenspeed/model_info.h"
#include "tenspeed/value.h"

namespace tenspeed::python {

/// The declared type says what a list means: a tensor or a sequence. An array keeps its own element type, which the
/// session checks. The message of an InvalidArgument starts with "got".
Value value_from_python(nb::handle object, const DeclaredType& type, Borrowed& borrowed);

/// An array, a list, a dict or None.
nb::object value_to_python(const Value& value);

}  // namespace tenspeed::python
