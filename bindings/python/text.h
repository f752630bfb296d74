#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

#include "core/check.h"

namespace tenspeed::python {

namespace nb = nanobind;

/// Owns the result of a call of Python's C API, or throws the error that a null result stands for.
inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

/// Bytes that are not UTF-8 become lone surrogates, which `from_text` turns back into the same bytes.
nb::object to_text(std::string_view bytes);
/// For errors, which must be printable: bytes that are not UTF-8 are shown as escapes.
nb::object to_message(std::string_view bytes);
/// From str or bytes. Throws InvalidArgument for anything else.
std::string from_text(nb::handle text);

/// The name of the object's type, for errors.
std::string class_name(nb::handle object);
/// As `require`, with the name of the object's type for the one argument.
inline void require_class(bool condition, std::string_view pattern, nb::handle object) {
  if (!condition) fail(ErrorCode::InvalidArgument, pattern, class_name(object));
}

}  // namespace tenspeed::python
