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
  require(PyBytes_Check(bytes.ptr()), "got {} where a string belongs", class_name(text));
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

std::string_view class_name(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

}  // namespace tenspeed::python
