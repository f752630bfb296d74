#include "diagnose/subject.h"

#include "core/check.h"
#include "core/output_file.h"
#include "ops/infer_graph.h"
#include "session/check_feed.h"
#include "session/config.h"
#include "session/custom_operator.h"

namespace tenspeed::diagnose {
namespace {

std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

ModelSource find_source(std::string_view model, bool is_path, const SessionOptions& options) {
  const auto folder = options.config.find(kExternalDataEntry);
  ModelSource source =
      is_path ? ModelSource::of_file(std::string(model))
              : ModelSource::of_bytes(bytes_of(model), folder == options.config.end() ? "" : folder->second);
  source.overrides = {options.dimensions_by_name, options.dimensions_by_denotation, options.initializers};
  for (const auto& [location, bytes] : options.external_files)
    source.external_data.substitute(location, {nullptr, bytes});
  return source;
}

}  // namespace

Subject::Subject(std::string_view model, bool is_path, SessionOptions session_options)
    : options(std::move(session_options)), source_(find_source(model, is_path, options)) {
  const Model declared = read();
  outputs_ = declared.outputs;
  for (size_t i = 0; i < declared.inputs.size(); ++i)
    (declared.defaults[i] ? overridable_ : required_).push_back(declared.inputs[i]);
}

void Subject::set_inputs(Inputs given, const InputShapes& shapes) {
  for (const auto& [name, shape] : shapes) find_input(name);
  inputs = make_up_inputs(required_, overridable_, given, shapes, read().graph.get());
  made_up.clear();
  for (const auto& [name, value] : inputs) {
    check_feed(find_input(name), value);
    if (!given.contains(name)) made_up.push_back(name);
  }
}

void Subject::prepare_to_write(const std::string& path) const {
  std::vector<FileStatus> needed;
  if (source_.file) needed.push_back(source_.file->status());
  for (const std::string& location : source_.external_data.locations()) {
    needed.push_back(source_.external_data.open(location)->status());
  }
  const std::optional<FileStatus> target = status_of(path);
  for (const FileStatus& file : needed) {
    require(!target || target->device != file.device || target->inode != file.inode,
            "{}: expected a path to write to, got a file that {} needs", path, origin());
  }
  const OutputFile trial(path);
}

const Port& Subject::find_input(std::string_view name) const {
  return diagnose::find_input(required_, overridable_, name);
}

Session Subject::load(const SessionOptions& session_options) const {
  return source_.file ? Session(source_.origin, session_options) : Session(bytes_of(source_.bytes), session_options);
}

Model Subject::read() const {
  try {
    Model model = read_onnx(source_);
    attach_custom_operators(*model.graph, options.custom_operators);
    validate(*model.graph);
    infer_types(*model.graph);
    return model;
  } catch (...) {
    rethrow_at(source_.origin);
  }
}

const Port& find_input(const std::vector<Port>& required, const std::vector<Port>& overridable, std::string_view name) {
  for (const std::vector<Port>* ports : {&required, &overridable}) {
    for (const Port& port : *ports) {
      if (port.name == name) return port;
    }
  }
  fail(ErrorCode::InvalidArgument, "there is no input '{}'; {}", name, list_inputs(required));
}

std::string list_inputs(const std::vector<Port>& required) {
  std::vector<std::string> inputs;
  for (const Port& port : required) inputs.push_back(format("'{}' ({})", port.name, port.type));
  return inputs.empty() ? "the model needs none" : format("the inputs are {}", join(inputs, ", "));
}

}  // namespace tenspeed::diagnose
