#include "tenspeed/session.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "core/check.h"
#include "core/cpu_count.h"
#include "core/thread_pool.h"
#include "formats/onnx.h"
#include "ops/infer_graph.h"
#include "passes/optimize.h"
#include "runtime/compile.h"
#include "runtime/executor.h"
#include "session/check_feed.h"
#include "session/config.h"
#include "session/providers.h"

namespace tenspeed {
namespace {

std::string list_names(const std::vector<Port>& ports) {
  constexpr size_t kMostShown = 20;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ports.size(), kMostShown); ++i) names.push_back(format("'{}'", ports[i].name));
  if (ports.size() > kMostShown) names.push_back(format("and {} more", ports.size() - kMostShown));
  return ports.empty() ? "none" : join(names, ", ");
}

int thread_count(int requested) {
  require(requested >= 0, "the number of threads must not be negative, got {}", requested);
  // The kernels fill a core's vector units, so its second hardware thread is used only on request.
  const CpuCount cpus = usable_cpus();
  return std::min({requested == 0 ? cpus.cores : requested, cpus.hardware_threads, kMostThreads});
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
  Impl(Model model, const SessionOptions& options) : origin_(model.origin) {
    try {
      describe(model);
      build(model, options);
    } catch (...) {
      rethrow_at(origin_);
    }
  }

  std::vector<Value> run(std::span<const Feed> feeds, std::span<const std::string_view> output_names,
                         const RunOptions* options) {
    std::unique_ptr<Runner> runner;
    try {
      runner = take_runner();
      runner->resources.run_options = options;
      for (const std::string_view name : output_names) output_position(name);
      set_inputs(*runner, feeds);
      runner->executor.run();
      std::vector<Value> results = take_outputs(*runner, output_names);
      put_back(std::move(runner));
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

  std::vector<Port> inputs;
  std::vector<Port> overridable;
  std::vector<Port> outputs;
  ModelMetadata metadata;
  std::vector<std::string> provider_names;
  Report report;

 private:
  void describe(const Model& model) {
    metadata = model.metadata;
    outputs = model.outputs;
    all_inputs_ = model.inputs;
    for (size_t i = 0; i < all_inputs_.size(); ++i) {
      const ConstantPtr& initializer = model.defaults[i];
      (initializer ? overridable : inputs).push_back(all_inputs_[i]);
      defaults_.push_back(initializer ? Value(initializer->tensor()) : Value());
      // The passes rely on the declaration, so a default must fit it as a feed must.
      if (initializer) check_feed(all_inputs_[i], defaults_.back());
      input_positions_.emplace(all_inputs_[i].name, i);
    }
    for (size_t i = 0; i < outputs.size(); ++i) output_positions_.emplace(outputs[i].name, i);
  }

  void build(Model& model, const SessionOptions& options) {
    const Config config = parse_config(options.config);
    const Logger logger(options.log_severity);
    report.threads = thread_count(options.threads);
    const cpu::ProviderOptions cpu_options{config.plain_kernels, config.isa, report.threads, config.precision};
    providers_ = create_providers(options.providers, cpu_options, config.strict, report);
    for (const Report::Provider& provider : report.providers) {
      if (!provider.reason.empty()) logger.log(Severity::Info, "{} is passed over: {}", provider.name, provider.reason);
    }

    validate(*model.graph);
    infer_types(*model.graph);
    report.passes = optimize(model, {options.level, config.disabled_passes, logger});
    if (!options.optimized_model_path.empty()) write_onnx(model, options.optimized_model_path);

    std::vector<Provider*> cascade;
    for (const std::unique_ptr<Provider>& provider : providers_) {
      cascade.push_back(provider.get());
      provider_names.emplace_back(provider->name());
    }
    Compiler compiler(cascade, config.strict, report);
    program_ = compiler.compile(*model.graph);
    for (Provider* provider : cascade) provider->finish_compiling();
    plan_options_ = {compiler.memories(), report.threads, options.level >= OptimizationLevel::Layout};
    logger.log(Severity::Info, "{}: {} nodes, {} copies, {} threads, {}", origin_, report.nodes.size(),
               report.copies.size(), report.threads, report.instruction_set);
  }

  std::unique_ptr<Runner> take_runner() {
    const std::lock_guard lock(mutex_);
    if (idle_runners_.empty()) return std::make_unique<Runner>(program_, plan_options_);
    std::unique_ptr<Runner> runner = std::move(idle_runners_.back());
    idle_runners_.pop_back();
    return runner;
  }

  void put_back(std::unique_ptr<Runner> runner) {
    const std::lock_guard lock(mutex_);
    idle_runners_.push_back(std::move(runner));
  }

  void set_inputs(Runner& runner, std::span<const Feed> feeds) const {
    runner.given.assign(all_inputs_.size(), nullptr);
    for (const Feed& feed : feeds) {
      const auto found = input_positions_.find(feed.name);
      if (found == input_positions_.end()) {
        fail(ErrorCode::InvalidArgument, "there is no input '{}'; the inputs are {}", feed.name, list_names(inputs));
      }
      require(runner.given[found->second] == nullptr, "input '{}' is given twice", feed.name);
      check_feed(all_inputs_[found->second], feed.value);
      runner.given[found->second] = &feed.value;
    }
    std::vector<Port> missing;
    for (size_t i = 0; i < all_inputs_.size(); ++i) {
      const bool may_be_left_out = !defaults_[i].is_none() || all_inputs_[i].type.kind == DeclaredType::Kind::Optional;
      if (runner.given[i] == nullptr && !may_be_left_out) missing.push_back(all_inputs_[i]);
      runner.executor.set_input(i, runner.given[i] != nullptr ? *runner.given[i] : defaults_[i]);
    }
    if (missing.empty()) return;
    fail(ErrorCode::InvalidArgument, "the feed lacks {}; the inputs are {}", list_names(missing), list_names(inputs));
  }

  size_t output_position(std::string_view name) const {
    const auto found = output_positions_.find(name);
    if (found != output_positions_.end()) return found->second;
    fail(ErrorCode::InvalidArgument, "there is no output '{}'; the outputs are {}", name, list_names(outputs));
  }

  std::vector<Value> take_outputs(Runner& runner, std::span<const std::string_view> names) const {
    std::vector<Value> results(names.empty() ? outputs.size() : names.size());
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
  std::vector<Port> all_inputs_;
  std::vector<Value> defaults_;
  std::unordered_map<std::string_view, size_t> input_positions_;
  std::unordered_map<std::string_view, size_t> output_positions_;

  // Each of these refers to those before it.
  std::vector<std::unique_ptr<Provider>> providers_;
  Program program_;
  PlanOptions plan_options_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_runners_;
};

Session::Session(const std::string& path, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(read_onnx(path), options)) {}

Session::Session(std::span<const std::byte> model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(read_onnx(model, parse_config(options.config).external_data_folder), options)) {}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<Port>& Session::inputs() const { return impl_->inputs; }
const std::vector<Port>& Session::overridable_initializers() const { return impl_->overridable; }
const std::vector<Port>& Session::outputs() const { return impl_->outputs; }
const ModelMetadata& Session::metadata() const { return impl_->metadata; }
const std::vector<std::string>& Session::providers() const { return impl_->provider_names; }
const Report& Session::report() const { return impl_->report; }

std::vector<Value> Session::run(std::span<const Feed> feeds, std::span<const std::string_view> output_names,
                                const RunOptions* options) const {
  return impl_->run(feeds, output_names, options);
}

}  // namespace tenspeed
