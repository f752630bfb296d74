#include "python_session.h"

#include <chrono>
#include <thread>
#include <unordered_set>

#include "core/check.h"
#include "gpu.h"
#include "values.h"

namespace tenspeed::python {
namespace {

class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Before 3.14, an exiting Python ends a daemon thread here by unwinding it, which would abort the process.
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

Session load(const nb::bytes& source, bool is_path, const SessionOptions& options) {
  const std::string_view bytes(source.c_str(), source.size());
  const ReleasedGil released;
  return is_path ? Session(std::string(bytes), options) : Session(std::as_bytes(std::span(bytes)), options);
}

bool is_required(const Port& input) { return input.type.kind != DeclaredType::Kind::Optional; }

void add_positions(nb::dict& positions, const std::vector<Port>& ports, size_t first) {
  for (const Port& port : ports) positions[to_text(port.name)] = first++;
}

std::optional<size_t> find_position(const nb::dict& positions, nb::handle name) {
  if (!PyUnicode_Check(name.ptr())) {
    throw nb::type_error(format("the name of an input or output must be a str, got {}", class_name(name)).c_str());
  }
  PyObject* position = PyDict_GetItem(positions.ptr(), name.ptr());
  if (!position) return std::nullopt;
  return PyLong_AsSize_t(position);
}

nb::dict as_dict(nb::handle feed) {
  if (PyDict_Check(feed.ptr())) return nb::borrow<nb::dict>(feed);
  if (!nb::hasattr(feed, "keys")) {
    throw nb::type_error(format("input_feed must be a dict from names to arrays, got {}", class_name(feed)).c_str());
  }
  nb::dict copy;
  if (PyDict_Update(copy.ptr(), feed.ptr()) < 0) throw nb::python_error();
  return copy;
}

Feed read_input(const Port& port, nb::handle object, Borrowed& borrowed) {
  if (const GpuTensor* on_gpu = gpu_tensor_of(object)) return {port.name, on_gpu->tensor, on_gpu->device};
  try {
    return {port.name, value_from_python(object, port.type, borrowed)};
  } catch (const Error& error) {
    fail(error.code(), "input '{}' must be {}, {}", port.name, port.type, error.what());
  }
}

Fetch read_bound_output(std::string_view name, nb::handle target, Borrowed& borrowed) {
  if (target.is_none()) return {name};
  if (PyLong_Check(target.ptr())) return {name, {}, nb::cast<int>(target)};
  if (const GpuTensor* on_gpu = gpu_tensor_of(target)) return {name, on_gpu->tensor, on_gpu->device};
  try {
    return {name, writable_tensor(target, borrowed)};
  } catch (const Error& error) {
    fail(error.code(), "output '{}' must be bound to a writable, aligned array of numbers, {}", name, error.what());
  }
}

}  // namespace

PythonSession::PythonSession(const nb::bytes& source, bool is_path, const SessionOptions& options)
    : session_(load(source, is_path, options)) {
  add_positions(input_positions_, session_.inputs(), 0);
  add_positions(input_positions_, session_.overridable_initializers(), session_.inputs().size());
  add_positions(output_positions_, session_.outputs(), 0);
  for (const Port& input : session_.inputs()) required_count_ += is_required(input) ? 1 : 0;
}

nb::object PythonSession::run(nb::handle output_names, nb::handle input_feed, const RunOptions* options) const {
  Borrowed borrowed;
  UnknownNames unknown;
  const std::vector<Feed> feeds = read_feeds(input_feed, borrowed, unknown);
  const auto names = read_output_names(output_names, unknown);
  std::vector<Value> outputs;
  {
    const ReleasedGil released;
    outputs = session_.run(feeds, {names.data(), names.size()}, options);
  }
  nb::object results = checked(PyList_New(std::ssize(outputs)));
  Py_ssize_t position = 0;
  for (const Value& output : outputs) {
    PyList_SetItem(results.ptr(), position, value_to_python(output).release().ptr());
    ++position;
  }
  return results;
}

nb::list PythonSession::run_into(nb::handle input_feed, const nb::dict& outputs, const RunOptions* options) const {
  Borrowed borrowed;
  UnknownNames unknown;
  const std::vector<Feed> feeds = read_feeds(input_feed, borrowed, unknown);
  std::vector<Fetch> fetches;
  nb::list results;
  for (const auto [name, array] : outputs) {
    fetches.push_back(read_bound_output(output_name(name, unknown), array, borrowed));
    results.append(fetches.back().value.is_none() ? nb::none() : array);
  }
  {
    const ReleasedGil released;
    session_.run_into(feeds, fetches, options);
  }
  for (size_t i = 0; i < fetches.size(); ++i) {
    if (!results[i].is_none()) continue;
    const auto& [name, value, device] = fetches[i];
    results[i] = device == kOnHost ? value_to_python(value) : nb::cast(GpuTensor{value.tensor(), device});
  }
  return results;
}

nb::bytes PythonSession::end_profiling() const {
  std::string path;
  {
    const ReleasedGil released;
    path = session_.end_profiling();
  }
  return nb::bytes(path.data(), path.size());
}

std::vector<Feed> PythonSession::read_feeds(nb::handle input_feed, Borrowed& borrowed, UnknownNames& unknown) const {
  const nb::dict objects = as_dict(input_feed);
  const std::vector<Port>& inputs = session_.inputs();
  std::vector<Feed> feeds;
  feeds.reserve(objects.size());
  size_t required_count = 0;
  for (const auto [name, object] : objects) {
    const std::optional<size_t> position = find_position(input_positions_, name);
    if (!position) {
      feeds.push_back({unknown.emplace_front(from_text(name)), {}});
      continue;
    }
    const bool has_default = *position >= inputs.size();
    const Port& port = has_default ? session_.overridable_initializers()[*position - inputs.size()] : inputs[*position];
    required_count += !has_default && is_required(port) ? 1 : 0;
    feeds.push_back(read_input(port, nb::borrow(object), borrowed));
  }
  if (required_count < required_count_) throw_missing_inputs(feeds);
  return feeds;
}

SmallVector<std::string_view, 8> PythonSession::read_output_names(nb::handle names, UnknownNames& unknown) const {
  SmallVector<std::string_view, 8> views;
  if (names.is_none()) return views;
  if (PyUnicode_Check(names.ptr()) || PyDict_Check(names.ptr())) {
    throw nb::type_error(format("output_names must be a list of names or None, got {}", class_name(names)).c_str());
  }
  const nb::object list = checked(PySequence_Fast(names.ptr(), "output_names must be a list of names or None"));
  for (const nb::handle name : list) views.push_back(output_name(name, unknown));
  return views;
}

std::string_view PythonSession::output_name(nb::handle name, UnknownNames& unknown) const {
  const std::optional<size_t> position = find_position(output_positions_, name);
  return position ? session_.outputs()[*position].name : unknown.emplace_front(from_text(name));
}

// ONNX Runtime raises ValueError for this one mistake, and InvalidArgument for the others.
void PythonSession::throw_missing_inputs(const std::vector<Feed>& feeds) const {
  std::unordered_set<std::string_view> fed;
  std::vector<std::string> given;
  for (const Feed& feed : feeds) {
    fed.insert(feed.name);
    given.push_back(format("'{}'", feed.name));
  }
  std::vector<std::string> missing;
  for (const Port& input : session_.inputs()) {
    if (is_required(input) && !fed.contains(input.name)) missing.push_back(format("'{}' ({})", input.name, input.type));
  }
  const std::string message = format("required inputs are missing: {}; the feed has {}", join(missing, ", "),
                                     given.empty() ? "nothing" : join(given, ", "));
  PyErr_SetObject(PyExc_ValueError, to_message(message).ptr());
  throw nb::python_error();
}

}  // namespace tenspeed::python
