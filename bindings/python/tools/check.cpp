#include "diagnose/check.h"

#include "diagnose_arguments.h"

namespace tenspeed::python {
namespace {

/// From a dict by name, or a list in the order of the outputs.
std::map<std::string, Value> read_expected(const diagnose::Subject& subject, nb::handle given) {
  std::map<std::string, Value> expected;
  const auto add = [&](const std::string& name, nb::handle value) {
    expected[name] = read_port_value("the expected value of", port_to_expect(subject, name), value);
  };
  if (nb::isinstance<nb::dict>(given)) {
    for (const auto [name, value] : nb::cast<nb::dict>(given)) add(from_text(name), value);
    return expected;
  }
  const std::vector<Port>& outputs = subject.outputs();
  require(nb::len(given) == outputs.size(), "expect must have a value for each of the {} outputs, got {}",
          outputs.size(), nb::len(given));
  for (size_t i = 0; i < outputs.size(); ++i) add(outputs[i].name, given[i]);
  return expected;
}

nb::object check(const nb::dict& described, const nb::dict& arguments) {
  const diagnose::Subject subject = read_subject(described);
  diagnose::CheckOptions options{.expected = read_expected(subject, arguments["expect"]),
                                 .repro_path = from_text(arguments["repro"])};
  if (!arguments["tolerance"].is_none()) options.tolerance = nb::cast<double>(arguments["tolerance"]);
  std::optional<diagnose::Subject> other;
  if (!arguments["against"].is_none()) {
    const auto against = nb::cast<nb::dict>(arguments["against"]);
    const auto model = nb::cast<nb::bytes>(against["model"]);
    options.against = &other.emplace(std::string_view(model.c_str(), model.size()), nb::cast<bool>(against["is_path"]),
                                     SessionOptions());
  }
  std::string json;
  {
    const nb::gil_scoped_release released;
    json = to_json(diagnose::check(subject, options));
  }
  return to_text(json);
}

}  // namespace

void register_check(nb::module_& module) { module.def("check", check); }

}  // namespace tenspeed::python
