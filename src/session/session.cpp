#include "tenspeed/session.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>

#include "core/check.h"
#include "core/float_mode.h"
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

/// The caller may write to an output, so one that shares memory with a feed, a constant or another is copied.
void make_unshared(Runner& runner, Value& result) {
  if (result.is_tensor()) runner.resources.give_away(result.tensor().owner());
  if (is_sequence_of_owned_maps(result)) return;
  if (!result.is_tensor() || result.tensor().owner().use_count() != 1) result = result.clone();
}

/// Throws if the result does not fit the fetch's tensor.
bool is_delivered(const Value& result, const Fetch& fetch) {
  if (!fetch.value.is_tensor()) return false;
  const Tensor& bound = fetch.value.tensor();
  require(result.is_tensor() && result.dtype() == bound.dtype() && result.tensor().shape() == bound.shape(),
          "output '{}' is {}, but it is bound to {}", fetch.name, result, bound);
  return result.tensor().raw() == bound.raw();
}

void deliver(Value result, Fetch& fetch) {
  if (!fetch.value.is_tensor()) {
    fetch.value = std::move(result);
    return;
  }
  const Tensor& source = result.tensor();
  Tensor& bound = fetch.value.tensor();
  if (source.raw() == bound.raw() || source.size() == 0) return;
  if (source.dtype() == DType::String) {
    std::ranges::copy(source.span<std::string>(), bound.data<std::string>());
  } else {
    std::memcpy(bound.raw(), source.raw(), source.byte_size());
  }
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

  std::vector<Value> run(std::span<const Feed> feeds, std::span<const std::string_view> names,
                         const RunOptions* options) {
    std::vector<Value> results(names.empty() ? model.outputs.size() : names.size());
    with_runner(options, [&](Runner& runner) {
      for (const std::string_view name : names) output_position(name);
      set_inputs(runner, feeds);
      runner.executor.run();
      for (size_t i = 0; i < results.size(); ++i) {
        results[i] = runner.executor.output(names.empty() ? i : output_position(names[i]));
      }
      runner.executor.finish();
      for (Value& result : results) make_unshared(runner, result);
    });
    return results;
  }

  void run_into(std::span<const Feed> feeds, std::span<Fetch> fetches, const RunOptions* options) {
    std::vector<Value> results(fetches.size());
    with_runner(options, [&](Runner& runner) {
      set_inputs(runner, feeds);
      for (const Fetch& fetch : fetches) {
        const size_t position = output_position(fetch.name);
        if (fetch.value.is_tensor()) runner.executor.offer_destination(position, fetch.value.tensor());
      }
      runner.executor.run();
      for (size_t i = 0; i < results.size(); ++i) results[i] = runner.executor.output(output_position(fetches[i].name));
      runner.executor.finish();
      // Nothing is delivered until no result lies in a feed, since a delivery may overwrite that.
      for (size_t i = 0; i < results.size(); ++i) {
        if (!is_delivered(results[i], fetches[i])) make_unshared(runner, results[i]);
      }
      for (size_t i = 0; i < results.size(); ++i) deliver(std::move(results[i]), fetches[i]);
    });
  }

  const std::unique_ptr<Trace> trace;
  const LoadedModel model;
  std::vector<Port> inputs;
  std::vector<Port> overridable;
  std::vector<std::string> provider_names;

 private:
  template <class Work>
  void with_runner(const RunOptions* options, const Work& work) {
    std::optional<TracedRun> traced;
    if (trace && trace->is_recording()) traced.emplace(*trace);
    const FloatMode mode(model.flushes_denormals || FloatMode::flushes_denormals());
    std::unique_ptr<Runner> runner;
    try {
      runner = take_runner();
      runner->resources.run_options = options;
      runner->resources.observer = traced ? &*traced : nullptr;
      work(*runner);
      put_back(std::move(runner));
      if (traced) traced->finish();
    } catch (...) {
      if (runner) {
        runner->resources.synchronize();
        runner->executor.reset();
        put_back(std::move(runner));
      }
      rethrow_at(origin_);
    }
  }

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

void Session::run_into(std::span<const Feed> feeds, std::span<Fetch> fetches, const RunOptions* options) const {
  impl_->run_into(feeds, fetches, options);
}

std::string Session::end_profiling() const { return impl_->trace ? impl_->trace->end() : ""; }
uint64_t Session::profiling_start_time_ns() const { return impl_->trace ? impl_->trace->start_since_1970() : 0; }

}  // namespace tenspeed
