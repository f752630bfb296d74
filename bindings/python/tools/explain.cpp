#include "diagnose/explain/explain.h"

#include "diagnose_arguments.h"

namespace tenspeed::python {

void register_explain(nb::module_& module) {
  module.def("explain", [](const nb::dict& described, const nb::bytes& page, double seconds) {
    const diagnose::Subject subject = read_subject(described);
    const diagnose::ExplainOptions options{seconds, from_text(page)};
    std::string json;
    {
      const nb::gil_scoped_release released;
      json = to_json(diagnose::explain(subject, options), options.page);
    }
    return to_text(json);
  });
}

}  // namespace tenspeed::python
