// tenspeed._native, which the Python package wraps. The stubs in tenspeed/_native describe it.

#include "core/shared_library.h"
#include "dlpack.h"
#include "gpu.h"
#include "ops/support/random_seed.h"
#include "python_session.h"
#include "quantization.h"
#include "session/run_config.h"
#include "session_options.h"

namespace tenspeed::python {

/// Generated: calls register_NAME of each tools/NAME.cpp, which adds the submodule of that name.
void register_all_tools(nb::module_& module);

namespace {

const char* exception_name(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
      return "InvalidArgument";
    case ErrorCode::NoSuchFile:
      return "NoSuchFile";
    case ErrorCode::InvalidProtobuf:
      return "InvalidProtobuf";
    case ErrorCode::InvalidGraph:
      return "InvalidGraph";
    case ErrorCode::NotImplemented:
      return "NotImplemented";
    case ErrorCode::RuntimeException:
      return "RuntimeException";
    case ErrorCode::EPFail:
      return "EPFail";
    case ErrorCode::Fail:
      break;
  }
  return "Fail";
}

void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("tenspeed._errors").attr(exception_name(error.code()));
    PyErr_SetObject(type.ptr(), to_message(error.what()).ptr());
  }
}

nb::list to_list(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(to_text(name));
  return list;
}

// Empty unless the type is a tensor of known rank, or an optional one.
nb::list declared_shape(const DeclaredType& type) {
  if (type.kind == DeclaredType::Kind::Optional && type.element) return declared_shape(*type.element);
  nb::list dims;
  if (!type.shape) return dims;
  for (const DeclaredDim& dim : *type.shape) {
    if (dim.size) {
      dims.append(*dim.size);
    } else {
      dims.append(dim.name.empty() ? nb::none() : to_text(dim.name));
    }
  }
  return dims;
}

nb::list describe(const std::vector<Port>& ports) {
  nb::list list;
  for (const Port& port : ports) {
    list.append(nb::make_tuple(to_text(port.name), to_text(onnx_name(port.type)), declared_shape(port.type)));
  }
  return list;
}

nb::dict describe(const ModelMetadata& metadata) {
  nb::dict custom;
  for (const auto& [key, value] : metadata.custom) custom[to_text(key)] = to_text(value);
  nb::dict fields;
  fields["producer_name"] = to_text(metadata.producer_name);
  fields["graph_name"] = to_text(metadata.graph_name);
  fields["domain"] = to_text(metadata.domain);
  fields["description"] = to_text(metadata.description);
  fields["graph_description"] = to_text(metadata.graph_description);
  fields["version"] = metadata.version;
  fields["custom_metadata_map"] = custom;
  return fields;
}

void construct_session(PythonSession* self, const nb::bytes& source, bool is_path, const nb::dict& settings) {
  new (self) PythonSession(source, is_path, read_session_options(settings));
}

void bind_session(nb::module_& module) {
  using nb::arg;
  using Self = const PythonSession&;
  nb::class_<PythonSession>(module, "Session")
      .def("__init__", construct_session)
      .def("run", &PythonSession::run, arg().none(), arg().none(), arg().none())
      .def("run_into", &PythonSession::run_into, arg(), arg(), arg().none())
      .def("inputs", [](Self self) { return describe(self.session().inputs()); })
      .def("outputs", [](Self self) { return describe(self.session().outputs()); })
      .def("overridable_initializers", [](Self self) { return describe(self.session().overridable_initializers()); })
      .def("metadata", [](Self self) { return describe(self.session().metadata()); })
      .def("providers", [](Self self) { return to_list(self.session().providers()); })
      .def("end_profiling", &PythonSession::end_profiling)
      .def("profiling_start_time_ns", [](Self self) { return self.session().profiling_start_time_ns(); })
      .def("report", [](Self self) { return to_text(to_json(self.session().report())); });
}

void bind_run_options(nb::module_& module) {
  nb::class_<RunOptions>(module, "RunOptions")
      .def(nb::init<>())
      .def("_apply_entry", [](RunOptions& self, const nb::str& key,
                              const nb::str& value) { apply_run_entry(self, from_text(key), from_text(value)); })
      .def_prop_rw(
          "terminate", [](const RunOptions& self) { return self.terminate.load(); },
          [](RunOptions& self, bool terminate) { self.terminate = terminate; },
          "Set from any thread to make the runs that use these options fail soon.");
}

}  // namespace
}  // namespace tenspeed::python

NB_MODULE(_native, module) {
  using namespace tenspeed::python;
  nb::set_leak_warnings(false);
  import_numpy();
  nb::register_exception_translator(translate_error);
  bind_run_options(module);
  bind_session(module);
  bind_gpu(module);
  bind_quantization(module);
  register_all_tools(module);
  module.def("available_providers", [] { return to_list(tenspeed::available_providers()); });
  module.def("array_at", array_at);
  module.def("array_from_dlpack", array_from_dlpack);
  module.def("array_to_dlpack", array_to_dlpack);
  module.def("check_custom_library", [](const nb::bytes& path) {
    tenspeed::find_symbol(tenspeed::open_shared_library(from_text(path)), "RegisterCustomOps");
  });
  module.def("set_seed", tenspeed::set_random_seed);
  module.def("version", [] { return to_text(tenspeed::version()); });
}
