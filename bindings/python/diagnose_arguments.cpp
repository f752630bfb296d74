#include "diagnose_arguments.h"

#include "session_options.h"
#include "values.h"

namespace tenspeed::python {

diagnose::Subject read_subject(const nb::dict& described) {
  const auto model = nb::cast<nb::bytes>(described["model"]);
  diagnose::Subject subject({model.c_str(), model.size()}, nb::cast<bool>(described["is_path"]),
                            read_session_options(nb::cast<nb::dict>(described["settings"])));
  diagnose::Inputs given;
  for (const auto [name, object] : nb::cast<nb::dict>(described["inputs"])) {
    const Port& input = subject.find_input(from_text(name));
    given.emplace(input.name, read_port_value("input", input, object));
  }
  diagnose::InputShapes shapes;
  for (const auto [name, sizes] : nb::cast<nb::dict>(described["shapes"])) {
    Shape& shape = shapes[from_text(name)];
    for (const nb::handle size : sizes) shape.push_back(nb::cast<int64_t>(size));
  }
  subject.set_inputs(std::move(given), shapes);

  const nb::object callback = described["progress"];
  subject.progress = [callback = nb::handle(callback)](std::string_view task, int64_t done, int64_t total) {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() < 0) throw nb::python_error();
    if (!callback.is_none()) callback(to_text(task), done, total);
  };
  return subject;
}

Value read_port_value(std::string_view role, const Port& port, nb::handle object) {
  try {
    Borrowed borrowed;
    return value_from_python(object, port.type, borrowed).clone();
  } catch (const Error& error) {
    fail(error.code(), "{} '{}' must be {}, {}", role, port.name, port.type, error.what());
  }
}

}  // namespace tenspeed::python
