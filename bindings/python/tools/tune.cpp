// tenspeed._native.tune, which tenspeed.diagnose wraps.

#include "diagnose/tune/tune.h"

#include "diagnose_arguments.h"

namespace tenspeed::python {
namespace {

using namespace diagnose::tuning;

std::vector<quantize::Sample> read_samples(const diagnose::Subject& subject, const Model& model, nb::handle samples) {
  const nb::gil_scoped_acquire held;
  quantize::TensorStore store;
  std::vector<quantize::Sample> stored;
  for (const nb::handle sample : samples) {
    const std::string label = format("sample {}", stored.size());
    std::vector<Feed> feeds;
    try {
      for (const auto [name, object] : nb::cast<nb::dict>(sample)) {
        const Port& input = subject.find_input(from_text(name));
        feeds.push_back({input.name, read_port_value("input", input, object)});
      }
    } catch (const Error&) {
      rethrow_at(label);
    }
    stored.push_back(quantize::make_sample(model, label, feeds, store));
  }
  return stored;
}

nb::object run(const nb::dict& described, nb::handle goal, double seconds, nb::handle max_error, nb::handle samples,
               bool times_inputs, const nb::bytes& output) {
  const diagnose::Subject subject = read_subject(described);
  const Request request{goal_named(from_text(goal)),
                        seconds,
                        max_error.is_none() ? std::nullopt : std::optional(nb::cast<double>(max_error)),
                        [&](const Model& model) { return read_samples(subject, model, samples); },
                        times_inputs,
                        from_text(output)};
  std::string json;
  {
    const nb::gil_scoped_release released;
    json = to_json(tune(subject, request));
  }
  return to_text(json);
}

}  // namespace

void register_tune(nb::module_& parent) {
  using nb::arg;
  parent.def_submodule("tune").def("run", run, arg(), arg(), arg(), arg().none(), arg(), arg(), arg());
}

}  // namespace tenspeed::python
