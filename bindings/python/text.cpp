#include "text.h"

#include "core/check.h"

namespace tenspeed::python {

nb::object to_text(std::string_view bytes) {
  return checked(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

nb::object to_message(std::string_view bytes) {
  return checked(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

std::string from_text(nb::handle text) {
  nb::object bytes = nb::borrow(text);
  if (PyUnicode_Check(text.ptr())) bytes = checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  require_class(PyBytes_Check(bytes.ptr()), "got {} where a string belongs", text);
  return {PyBytes_AsString(bytes.ptr()), static_cast<size_t>(PyBytes_Size(bytes.ptr()))};
}

std::string class_name(nb::handle object) { return nb::inst_name(object).c_str(); }

}  // namespace tenspeed::python
