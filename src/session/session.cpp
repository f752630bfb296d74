#include "tenspeed/session.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>
#include <utility>

#include "core/check.h"
#include "core/float_mode.h"
#include "core/process.h"
#include "runtime/executor.h"
#include "runtime/gpu_library.h"
#include "session/borders.h"
#include "session/check_feed.h"
#include "session/config.h"
#include "session/load.h"
#include "session/shape_ranges.h"
#include "session/trace.h"

namespace tenspeed {
namespace {

std::string list_names(const std::vector<Port>& ports) {
  constexpr size_t kMostShown = 20;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ports.size(), kMostShown); ++i)
    names.push_back(tenspeed::format("'{}'", ports[i].name));
  if (ports.size() > kMostShown) names.push_back(format("and {} more", ports.size() - kMostShown));
  return ports.empty() ? "none" : join(names, ", ");
}

std::unique_ptr<Trace> start_trace(const SessionOptions& options) {
  return options.enable_profiling ? std::make_unique<Trace>(options.profile_file_prefix) : nullptr;
}

LoadedModel load_or_explain(const ModelSource& source, const SessionOptions& options,
                            const std::string& engine_failure) try {
  return load_model(source, options, {.open_borders = true, .engine_failure = engine_failure});
} catch (...) {
  rethrow_at(source.origin);
}

/// All that one run at a time needs.
struct Runner {
  Runner(const Program& program, const PlanOptions& options)
      : resources(options), executor(program, resources, true), borders(program, executor) {}

  RunResources resources;
  Executor executor;
  Borders borders;
  std::vector<const Feed*> given;
  std::vector<Value> results;
};

/// After a failure, whose own message is the one to give.
void wait_quietly(const RunResources& resources) try { resources.synchronize(); } catch (const Error&) {
}

bool may_do_without_engine(const SessionOptions& options) {
  const auto first_gpu = std::ranges::find_if(options.providers, [](const ProviderChoice& choice) {
    return choice.name == kEngineProviderName || choice.name == kCudaProviderName;
  });
  return first_gpu != options.providers.end() && first_gpu->name == kEngineProviderName &&
         !parse_config(options.config).strict;
}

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
  static std::unique_ptr<Impl> load(const ModelSource& source, const SessionOptions& options) try {
    return std::make_unique<Impl>(source, options, "");
  } catch (const Error& error) {
    if (error.code() != ErrorCode::EPFail || !may_do_without_engine(options)) throw;
    return std::make_unique<Impl>(source, options, error.what());
  }

  Impl(const ModelSource& source, const SessionOptions& options, const std::string& engine_failure)
      : trace(start_trace(options)),
        model(load_or_explain(source, options, engine_failure)),
        origin_(source.origin),
        shape_ranges_(model.providers.front()->shape_ranges()) {
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      (model.defaults[i].is_none() ? inputs : overridable).push_back(model.inputs[i]);
      input_positions_.emplace(model.inputs[i].name, i);
    }
    for (size_t i = 0; i < model.outputs.size(); ++i) output_positions_.emplace(model.outputs[i].name, i);
    for (const std::unique_ptr<Provider>& provider : model.providers) provider_names.emplace_back(provider->name());
    if (model.providers.front()->builds_engine()) build_engine();
    if (!trace) return;
    trace->add_span(source.file ? "model_loading_uri" : "model_loading_array", trace->start(), model.read_at);
    trace->add_span("session_initialization", model.read_at, Trace::Clock::now());
  }

  std::vector<Value> run(std::span<const Feed> feeds, std::span<const std::string_view> names,
                         const RunOptions* options) {
    std::vector<Value> results(names.empty() ? model.outputs.size() : names.size());
    with_runner(options, [&](Runner& runner) {
      if (runner.borders.is_needed(feeds, {}, options)) {
        std::vector<Fetch> fetches(results.size());
        for (size_t i = 0; i < results.size(); ++i) fetches[i].name = names.empty() ? model.outputs[i].name : names[i];
        run_across_borders(runner, feeds, fetches, options);
        std::ranges::transform(fetches, results.begin(), [](Fetch& fetch) { return std::move(fetch.value); });
        return;
      }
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
    with_runner(options, [&](Runner& runner) {
      if (runner.borders.is_needed(feeds, fetches, options)) return run_across_borders(runner, feeds, fetches, options);
      std::vector<Value>& results = runner.results;
      results.resize(fetches.size());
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
      for (size_t i = 0; i < results.size(); ++i) deliver(std::exchange(results[i], {}), fetches[i]);
    });
  }

  const std::unique_ptr<Trace> trace;
  LoadedModel model;
  std::vector<Port> inputs;
  std::vector<Port> overridable;
  std::vector<std::string> provider_names;

 private:
  /// The first run tunes, and the second reserves memory for the largest shapes.
  void build_engine() {
    try {
      check_ranges(shape_ranges_, inputs);
    } catch (...) {
      rethrow_at(origin_);
    }
    for (const auto which : {&ShapeRange::usual, &ShapeRange::most}) {
      try {
        if (const auto feeds = trial_feeds(shape_ranges_, which, inputs)) run(*feeds, {}, nullptr);
      } catch (const Error& error) {
        // A model may refuse zeros. What is left is tuned in its first real run.
        if (error.code() != ErrorCode::InvalidArgument) fail(ErrorCode::EPFail, "{}", error.what());
      }
      if (shape_ranges_.empty()) break;
    }
    model.providers.front()->describe(model.report);
  }

  void run_across_borders(Runner& runner, std::span<const Feed> feeds, std::span<Fetch> fetches,
                          const RunOptions* options) const try {
    Borders& borders = runner.borders;
    SmallVector<size_t, 8> positions;
    for (const Fetch& fetch : fetches) positions.push_back(output_position(fetch.name));
    match_feeds(runner, feeds);
    check_within(shape_ranges_, feeds);
    borders.begin_run(feeds, fetches, options);
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      const Feed* feed = runner.given[i];
      borders.set_input(i, feed != nullptr ? feed->value : model.defaults[i], feed != nullptr ? feed->device : kOnHost);
    }
    for (size_t i = 0; i < fetches.size(); ++i) borders.offer_destination(positions[i], fetches[i]);
    runner.executor.run();
    runner.results.clear();
    for (const size_t position : positions) runner.results.push_back(runner.executor.output(position));
    runner.executor.finish();
    for (size_t i = 0; i < fetches.size(); ++i) {
      const bool is_on_host = model.program.slots[model.program.outputs[positions[i]]].memory == kHost;
      if (!is_delivered(runner.results[i], fetches[i]) && is_on_host) make_unshared(runner, runner.results[i]);
    }
    for (size_t i = 0; i < fetches.size(); ++i) {
      Value result = std::exchange(runner.results[i], {});
      borders.crosses(positions[i], fetches[i]) ? borders.deliver(positions[i], std::move(result), fetches[i])
                                                : deliver(std::move(result), fetches[i]);
    }
    borders.end_run(options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::EPFail) throw;
    std::vector<std::string> shapes;
    for (const Feed& feed : feeds) shapes.push_back(tenspeed::format("'{}' {}", feed.name, feed.value));
    fail(error.code(), "{}; the inputs were {}", error.what(), join(shapes, ", "));
  }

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
        wait_quietly(runner->resources);
        runner->results.clear();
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
    match_feeds(runner, feeds);
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      runner.executor.set_input(i, runner.given[i] != nullptr ? runner.given[i]->value : model.defaults[i]);
    }
  }

  void match_feeds(Runner& runner, std::span<const Feed> feeds) const {
    runner.given.assign(model.inputs.size(), nullptr);
    for (const Feed& feed : feeds) {
      const auto found = input_positions_.find(feed.name);
      if (found == input_positions_.end()) {
        fail(ErrorCode::InvalidArgument, "there is no input '{}'; the inputs are {}", feed.name, list_names(inputs));
      }
      require(runner.given[found->second] == nullptr, "input '{}' is given twice", feed.name);
      check_feed(model.inputs[found->second], feed.value);
      runner.given[found->second] = &feed;
    }
    std::vector<Port> missing;
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      const bool may_be_left_out =
          !model.defaults[i].is_none() || model.inputs[i].type.kind == DeclaredType::Kind::Optional;
      if (runner.given[i] == nullptr && !may_be_left_out) missing.push_back(model.inputs[i]);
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
  std::span<const ShapeRange> shape_ranges_;
  std::unordered_map<std::string_view, size_t> input_positions_;
  std::unordered_map<std::string_view, size_t> output_positions_;
  std::vector<std::unique_ptr<Runner>> idle_runners_;
};

Session::Session(const std::string& path, const SessionOptions& options)
    : impl_(Impl::load(ModelSource::of_file(path), options)) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : impl_(Impl::load(ModelSource::of_bytes(model, parse_config(options.config).external_data_folder), options)) {}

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
