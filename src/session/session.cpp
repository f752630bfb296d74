#include "tenspeed/session.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "core/check.h"
#include "core/process.h"
#include "runtime/executor.h"
#include "session/check_feed.h"
#include "session/config.h"
#include "session/load.h"
#include "session/trace.h"

namespace tenspeed {
namespace {

std::string list_names(const std::vector<Port>& ports) {
  constexpr size_t kMostShown = 20;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ports.size(), kMostShown); ++i) names.push_back(format("'{}'", ports[i].name));
  if (ports.size() > kMostShown) names.push_back(format("and {} more", ports.size() - kMostShown));
  return ports.empty() ? "none" : join(names, ", ");
}

std::unique_ptr<Trace> start_trace(const SessionOptions& options) {
  return options.enable_profiling ? std::make_unique<Trace>(options.profile_file_prefix) : nullptr;
}

LoadedModel load_or_explain(const ModelSource& source, const SessionOptions& options) try {
  return load_model(source, options);
} catch (...) {
  rethrow_at(source.origin);
}

/// All that one run at a time needs.
struct Runner {
  Runner(const Program& program, const PlanOptions& options) : resources(options), executor(program, resources, true) {}

  RunResources resources;
  Executor executor;
  std::vector<const Value*> given;
};

/// As ZipMap makes. A map gives only read access to its tensors, so those may be shared.
bool is_sequence_of_owned_maps(const Value& value) {
  return value.kind() == ValueKind::Sequence && std::ranges::all_of(value.items(), [](const Value& item) {
           return item.kind() == ValueKind::Map && item.map_keys().owner() && item.map_values().owner();
         });
}

}  // namespace

class Session::Impl {
 public:
  Impl(const ModelSource& source, const SessionOptions& options)
      : trace(start_trace(options)), model(load_or_explain(source, options)), origin_(source.origin) {
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      (model.defaults[i].is_none() ? inputs : overridable).push_back(model.inputs[i]);
      input_positions_.emplace(model.inputs[i].name, i);
    }
    for (size_t i = 0; i < model.outputs.size(); ++i) output_positions_.emplace(model.outputs[i].name, i);
    for (const std::unique_ptr<Provider>& provider : model.providers) provider_names.emplace_back(provider->name());
    if (!trace) return;
    trace->add_span(source.file ? "model_loading_uri" : "model_loading_array", trace->start(), model.read_at);
    trace->add_span("session_initialization", model.read_at, Trace::Clock::now());
  }

  std::vector<Value> run(std::span<const Feed> feeds, std::span<const std::string_view> output_names,
                         const RunOptions* options) {
    std::optional<TracedRun> traced;
    if (trace && trace->is_recording()) traced.emplace(*trace);
    std::unique_ptr<Runner> runner;
    try {
      runner = take_runner();
      runner->resources.run_options = options;
      runner->resources.observer = traced ? &*traced : nullptr;
      for (const std::string_view name : output_names) output_position(name);
      set_inputs(*runner, feeds);
      runner->executor.run();
      std::vector<Value> results = take_outputs(*runner, output_names);
      put_back(std::move(runner));
      if (traced) traced->finish();
      return results;
    } catch (...) {
      if (runner) {
        runner->resources.synchronize();
        runner->executor.reset();
        put_back(std::move(runner));
      }
      rethrow_at(origin_);
    }
  }

  const std::unique_ptr<Trace> trace;
  const LoadedModel model;
  std::vector<Port> inputs;
  std::vector<Port> overridable;
  std::vector<std::string> provider_names;

 private:
  std::unique_ptr<Runner> take_runner() {
    if (const auto lock = lock_briefly(this); !idle_runners_.empty()) {
      std::unique_ptr<Runner> runner = std::move(idle_runners_.back());
      idle_runners_.pop_back();
      return runner;
    }
    return std::make_unique<Runner>(model.program, model.plan_options);
  }

  void put_back(std::unique_ptr<Runner> runner) {
    const auto lock = lock_briefly(this);
    idle_runners_.push_back(std::move(runner));
  }

  void set_inputs(Runner& runner, std::span<const Feed> feeds) const {
    runner.given.assign(model.inputs.size(), nullptr);
    for (const Feed& feed : feeds) {
      const auto found = input_positions_.find(feed.name);
      if (found == input_positions_.end()) {
        fail(ErrorCode::InvalidArgument, "there is no input '{}'; the inputs are {}", feed.name, list_names(inputs));
      }
      require(runner.given[found->second] == nullptr, "input '{}' is given twice", feed.name);
      check_feed(model.inputs[found->second], feed.value);
      runner.given[found->second] = &feed.value;
    }
    std::vector<Port> missing;
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      const bool may_be_left_out =
          !model.defaults[i].is_none() || model.inputs[i].type.kind == DeclaredType::Kind::Optional;
      if (runner.given[i] == nullptr && !may_be_left_out) missing.push_back(model.inputs[i]);
      runner.executor.set_input(i, runner.given[i] != nullptr ? *runner.given[i] : model.defaults[i]);
    }
    if (missing.empty()) return;
    fail(ErrorCode::InvalidArgument, "the feed lacks {}; the inputs are {}", list_names(missing), list_names(inputs));
  }

  size_t output_position(std::string_view name) const {
    const auto found = output_positions_.find(name);
    if (found != output_positions_.end()) return found->second;
    fail(ErrorCode::InvalidArgument, "there is no output '{}'; the outputs are {}", name, list_names(model.outputs));
  }

  std::vector<Value> take_outputs(Runner& runner, std::span<const std::string_view> names) const {
    std::vector<Value> results(names.empty() ? model.outputs.size() : names.size());
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] = runner.executor.output(names.empty() ? i : output_position(names[i]));
    }
    runner.executor.finish();
    // The caller may write to an output, so one that shares memory with a feed, a constant or another is copied.
    for (Value& result : results) {
      if (result.is_tensor()) runner.resources.give_away(result.tensor().owner());
      if (is_sequence_of_owned_maps(result)) continue;
      if (!result.is_tensor() || result.tensor().owner().use_count() != 1) result = result.clone();
    }
    return results;
  }

  std::string origin_;
  std::unordered_map<std::string_view, size_t> input_positions_;
  std::unordered_map<std::string_view, size_t> output_positions_;
  std::vector<std::unique_ptr<Runner>> idle_runners_;
};

Session::Session(const std::string& path, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(ModelSource::of_file(path), options)) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(ModelSource::of_bytes(model, parse_config(options.config).external_data_folder),
                                   options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<Port>& Session::inputs() const { return impl_->inputs; }
const std::vector<Port>& Session::overridable_initializers() const { return impl_->overridable; }
const std::vector<Port>& Session::outputs() const { return impl_->model.outputs; }
const ModelMetadata& Session::metadata() const { return impl_->model.metadata; }
const std::vector<std::string>& Session::providers() const { return impl_->provider_names; }
const Report& Session::report() const { return impl_->model.report; }

std::vector<Value> Session::run(std::span<const Feed> feeds, std::span<const std::string_view> output_names,
                                const RunOptions* options) const {
  return impl_->run(feeds, output_names, options);
}

std::string Session::end_profiling() const { return impl_->trace ? impl_->trace->end() : ""; }
uint64_t Session::profiling_start_time_ns() const { return impl_->trace ? impl_->trace->start_since_1970() : 0; }

}  // namespace tenspeed
