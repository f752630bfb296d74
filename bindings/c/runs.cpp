#include <algorithm>
#include <deque>
#include <mutex>
#include <thread>

#include "objects.h"
#include "session/run_config.h"
#include "tenspeed/gpu.h"

struct OrtRunOptions {
  tenspeed::RunOptions engine;
  std::map<std::string, std::string> config;
  // These have no effect, but can be read back.
  int severity = -1;
  int verbosity = 0;
  std::string tag;
};

struct OrtIoBinding {
  struct Entry {
    std::string name;
    OrtValue bound;
    mutable tenspeed::Value result;
  };

  std::vector<Entry> inputs;
  std::vector<Entry> outputs;
};

/// Runs a session's asynchronous calls in order, on a thread that ends when there are no more.
class OrtBackgroundRuns : public std::enable_shared_from_this<OrtBackgroundRuns> {
 public:
  void add(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (!is_served_) std::thread([self = shared_from_this()] { self->serve(); }).detach();
    is_served_ = true;
    waiting_.push_back(std::move(work));
  }

 private:
  void serve() {
    while (const std::function<void()> work = take()) work();
  }

  std::function<void()> take() {
    const std::lock_guard lock(mutex_);
    is_served_ = !waiting_.empty();
    if (!is_served_) return nullptr;
    std::function<void()> work = std::move(waiting_.front());
    waiting_.pop_front();
    return work;
  }

  std::mutex mutex_;
  std::deque<std::function<void()>> waiting_;
  bool is_served_ = false;
};

namespace tenspeed::c {
namespace {

using Names = const char* const*;

const RunOptions* engine_options(const OrtRunOptions* options) {
  return options != nullptr ? &options->engine : nullptr;
}

/// The arguments of Run, checked.
class Request {
 public:
  Request(const OrtRunOptions* options, Names input_names, const OrtValue* const* inputs, size_t input_count,
          Names output_names, size_t output_count, OrtValue** outputs)
      : options_(engine_options(options)), outputs_(array(outputs, output_count)) {
    require(output_count > 0, "at least one output must be named");
    feeds_.reserve(input_count);
    for (size_t i = 0; i < input_count; ++i) {
      const std::string_view name = &not_null(array(input_names, input_count)[i]);
      require(array(inputs, input_count)[i] != nullptr, "input '{}' must be a value, got null", name);
      feeds_.push_back({name, inputs[i]->value, inputs[i]->device});
    }
    fetches_.reserve(output_count);
    for (size_t i = 0; i < output_count; ++i) {
      const OrtValue given = outputs[i] != nullptr ? *outputs[i] : OrtValue();
      fetches_.push_back({&not_null(array(output_names, output_count)[i]), given.value, given.device});
    }
  }

  void run(const Session& session) {
    session.run_into(feeds_, fetches_, options_);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i] == nullptr) outputs_[i] = new OrtValue;
      outputs_[i]->value = std::move(fetches_[i].value);
    }
  }

 private:
  const RunOptions* options_;
  std::span<OrtValue*> outputs_;
  std::vector<Feed> feeds_;
  std::vector<Fetch> fetches_;
};

void add_running(OrtApi& api) {
  set(api.Run, [](OrtSession& session, const OrtRunOptions* options, Names input_names, const OrtValue* const* inputs,
                  size_t input_count, Names output_names, size_t output_count, OrtValue** outputs) {
    Request(options, input_names, inputs, input_count, output_names, output_count, outputs).run(*session.engine);
  });
  set(api.RunAsync, [](OrtSession& session, const OrtRunOptions* options, Names input_names,
                       const OrtValue* const* inputs, size_t input_count, Names output_names, size_t output_count,
                       OrtValue** outputs, RunAsyncCallbackFn callback, void* user_data) {
    require(callback != nullptr, "expected a callback, got null");
    Request request(options, input_names, inputs, input_count, output_names, output_count, outputs);
    session.background->add([=, engine = session.engine]() mutable {
      OrtStatus* status = nullptr;
      try {
        request.run(*engine);
      } catch (...) {
        status = status_of_exception();
      }
      callback(user_data, outputs, status == nullptr ? output_count : 0, status);
    });
  });
}

void add_run_options(OrtApi& api) {
  using Options = OrtRunOptions&;
  set(api.CreateRunOptions, [](OrtRunOptions*& out) { out = new OrtRunOptions; });
  set(api.RunOptionsSetTerminate, [](Options options) { options.engine.terminate = true; });
  set(api.RunOptionsUnsetTerminate, [](Options options) { options.engine.terminate = false; });
  set(api.RunOptionsSetRunLogVerbosityLevel, [](Options options, int level) { options.verbosity = level; });
  set(api.RunOptionsSetRunLogSeverityLevel, [](Options options, int level) { options.severity = level; });
  set(api.RunOptionsSetRunTag, [](Options options, const char* tag) { options.tag = text(tag); });
  set(api.RunOptionsGetRunLogVerbosityLevel, [](const OrtRunOptions& options, int& out) { out = options.verbosity; });
  set(api.RunOptionsGetRunLogSeverityLevel, [](const OrtRunOptions& options, int& out) { out = options.severity; });
  set(api.RunOptionsGetRunTag, [](const OrtRunOptions& options, const char*& out) { out = options.tag.c_str(); });
  set(api.AddRunConfigEntry, [](Options options, const char* key, const char* value) {
    apply_run_entry(options.engine, text(key), text(value));
    options.config[text(key)] = text(value);
  });
  api.GetRunConfigEntry = [](const OrtRunOptions* options, const char* key) noexcept {
    return options->config.contains(key) ? options->config.at(key).c_str() : nullptr;
  };
  set_releases(api.ReleaseRunOptions);
}

void bind_entry(std::vector<OrtIoBinding::Entry>& entries, std::string_view name, const OrtValue& value) {
  const auto found = std::ranges::find(entries, name, &OrtIoBinding::Entry::name);
  (found != entries.end() ? *found : entries.emplace_back()) = {std::string(name), value, value.value};
}

/// Waits for all work on the GPUs that hold any of them.
void synchronize(const std::vector<OrtIoBinding::Entry>& entries) {
  int done = kOnHost;
  for (const OrtIoBinding::Entry& entry : entries) {
    if (entry.bound.device != kOnHost && entry.bound.device != done) gpu::synchronize(done = entry.bound.device);
  }
}

void run_bound(const Session& session, const RunOptions* options, const OrtIoBinding& binding) {
  require(!binding.outputs.empty(), "at least one output must be bound");
  std::vector<Feed> feeds;
  std::vector<Fetch> fetches;
  for (const OrtIoBinding::Entry& input : binding.inputs)
    feeds.push_back({input.name, input.bound.value, input.bound.device});
  for (const OrtIoBinding::Entry& output : binding.outputs)
    fetches.push_back({output.name, output.bound.value, output.bound.device});
  session.run_into(feeds, fetches, options);
  for (size_t i = 0; i < fetches.size(); ++i) binding.outputs[i].result = std::move(fetches[i].value);
}

/// The names follow each other in one buffer, without nulls.
void list_output_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& buffer, size_t*& lengths,
                       size_t& count) {
  count = binding.outputs.size();
  lengths = count > 0 ? static_cast<size_t*>(allocate_with(allocator, count * sizeof(size_t))) : nullptr;
  std::string names;
  for (size_t i = 0; i < count; ++i) {
    names += binding.outputs[i].name;
    lengths[i] = binding.outputs[i].name.size();
  }
  buffer = count > 0 ? copy_string(names, allocator) : nullptr;
}

void add_bindings(OrtApi& api) {
  using Binding = OrtIoBinding&;
  set(api.CreateIoBinding, [](auto /*session*/, OrtIoBinding*& out) { out = new OrtIoBinding; });
  set(api.BindInput,
      [](Binding binding, std::string_view name, const OrtValue& value) { bind_entry(binding.inputs, name, value); });
  set(api.BindOutput,
      [](Binding binding, std::string_view name, const OrtValue& value) { bind_entry(binding.outputs, name, value); });
  set(api.BindOutputToDevice, [](Binding binding, std::string_view name, const OrtMemoryInfo& memory) {
    bind_entry(binding.outputs, name, {{}, device_of(memory)});
  });
  set(api.RunWithBinding, [](OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
    run_bound(*session.engine, engine_options(options), binding);
  });
  set(api.GetBoundOutputNames, [](const OrtIoBinding& binding, OrtAllocator& allocator, char*& buffer, size_t*& lengths,
                                  size_t& count) { list_output_names(binding, allocator, buffer, lengths, count); });
  set(api.GetBoundOutputValues,
      [](const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& out, size_t& count) {
        count = binding.outputs.size();
        out = count > 0 ? static_cast<OrtValue**>(allocate_with(allocator, count * sizeof(OrtValue*))) : nullptr;
        for (size_t i = 0; i < count; ++i)
          out[i] = new OrtValue{binding.outputs[i].result, binding.outputs[i].bound.device};
      });
  api.ClearBoundInputs = [](OrtIoBinding* binding) { binding->inputs.clear(); };
  api.ClearBoundOutputs = [](OrtIoBinding* binding) { binding->outputs.clear(); };
  set(api.SynchronizeBoundInputs, [](Binding binding) { synchronize(binding.inputs); });
  set(api.SynchronizeBoundOutputs, [](Binding binding) { synchronize(binding.outputs); });
  set_releases(api.ReleaseIoBinding);
}

}  // namespace

std::shared_ptr<OrtBackgroundRuns> make_background_runs() { return std::make_shared<OrtBackgroundRuns>(); }

void add_runs(OrtApi& api) {
  add_running(api);
  add_run_options(api);
  add_bindings(api);
}

}  // namespace tenspeed::c
