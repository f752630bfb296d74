#include "session_options.h"

#include "arrays.h"
#include "c/objects.h"

namespace tenspeed::python {
namespace {

template <class Convert>
auto to_map(nb::handle dict, const Convert& convert) {
  std::map<std::string, decltype(convert(dict))> map;
  for (const auto [key, value] : nb::cast<nb::dict>(dict)) map[from_text(key)] = convert(value);
  return map;
}

int64_t to_size(nb::handle number) { return nb::cast<int64_t>(number); }

Tensor copy_of_array(nb::handle array) {
  Borrowed borrowed;
  return tensor_from_array(array, borrowed).clone();
}

std::string_view view_of_bytes(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

/// It holds the callback, since an engine may be built in the first run, long after the options have gone.
template <class Tell>
auto listener(nb::handle callback, const Tell& tell) {
  const std::shared_ptr<PyObject> held(callback.inc_ref().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire acquired;
    Py_DECREF(object);
  });
  return [held, tell](const auto&... arguments) {
    const nb::gil_scoped_acquire acquired;
    try {
      tell(held.get(), arguments...);
    } catch (nb::python_error& error) {
      error.discard_as_unraisable(held.get());
    }
  };
}

}  // namespace

SessionOptions read_session_options(const nb::dict& settings) {
  const auto setting = [&](const char* name) { return nb::object(settings[name]); };
  SessionOptions options{.level = static_cast<OptimizationLevel>(nb::cast<int>(setting("level"))),
                         .threads = nb::cast<int>(setting("threads")),
                         .log_severity = nb::cast<int>(setting("log_severity")),
                         .optimized_model_path = from_text(setting("optimized_model_path")),
                         .config = to_map(setting("config"), from_text),
                         .enable_profiling = nb::cast<bool>(setting("enable_profiling")),
                         .profile_file_prefix = from_text(setting("profile_file_prefix")),
                         .dimensions_by_name = to_map(setting("dimensions_by_name"), to_size),
                         .dimensions_by_denotation = to_map(setting("dimensions_by_denotation"), to_size),
                         .initializers = to_map(setting("initializers"), copy_of_array),
                         .external_files = to_map(setting("external_files"), view_of_bytes)};
  for (const auto [name, values] : nb::cast<nb::dict>(setting("providers"))) {
    options.providers.push_back({from_text(name), to_map(values, from_text)});
  }
  if (const nb::object on_log = setting("on_log"); !on_log.is_none()) {
    options.on_log = listener(
        on_log, [](nb::handle call, int severity, const std::string& message) { call(severity, to_message(message)); });
  }
  if (const nb::object on_progress = setting("on_progress"); !on_progress.is_none()) {
    options.on_progress =
        listener(on_progress, [](nb::handle call, int64_t done, int64_t total) { call(done, total); });
  }
  OrtSessionOptions registered{options, {.severity = options.log_severity}};
  for (const nb::handle path : setting("custom_libraries")) c::register_custom_library(registered, from_text(path));
  options.custom_operators = c::custom_operators_of(registered);
  return options;
}

}  // namespace tenspeed::python
