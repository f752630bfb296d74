#include "session/load.h"

#include <algorithm>

#include "cache/archive.h"
#include "cache/model_cache.h"
#include "cache/settings.h"
#include "core/cpu_count.h"
#include "core/thread_pool.h"
#include "formats/onnx.h"
#include "formats/onnx/declarations.h"
#include "formats/ort.h"
#include "graph/constant_watch.h"
#include "graph/copying_threads.h"
#include "ops/infer_graph.h"
#include "passes/optimize.h"
#include "runtime/compile.h"
#include "session/build_id.h"
#include "session/check_feed.h"
#include "session/config.h"
#include "session/custom_operator.h"
#include "session/expand_for_ort.h"
#include "session/providers.h"
#include "tenspeed/session.h"

namespace tenspeed {
namespace {

int thread_count(int requested) {
  require(requested >= 0, "the number of threads must not be negative, got {}", requested);
  // The kernels fill a core's vector units, so its second hardware thread is used only on request.
  const CpuCount cpus = usable_cpus();
  return std::min({requested == 0 ? cpus.cores : requested, cpus.hardware_threads, kMostThreads});
}

/// Programs size their buffers by these, and exporters leave open many a size that follows from the inputs.
std::vector<Port> outputs_as_inferred(const Model& model) {
  std::vector<Port> ports = model.outputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    const TypeInfo& known = model.graph->outputs()[i]->type;
    DeclaredType& type = ports[i].type = onnx::complete(ports[i].type, known);
    if (!type.shape || !known.dims || type.shape->size() != known.dims->size()) continue;
    for (size_t axis = 0; axis < known.dims->size(); ++axis) {
      DeclaredDim& dim = (*type.shape)[axis];
      if (!dim.size && (*known.dims)[axis].is_constant()) dim = {(*known.dims)[axis].value()};
    }
  }
  return ports;
}

/// One attempt at loading.
class Loader {
 public:
  Loader(const ModelSource& source, const SessionOptions& options, const LoadPurpose& purpose)
      : source_(source),
        options_(options),
        open_borders_(purpose.open_borders),
        config_(parse_config(options.config)),
        logger_(options.log_severity, options.on_log) {
    loaded_.flushes_denormals = config_.flushes_denormals;
    Report& report = loaded_.report;
    report.threads = thread_count(options.threads);
    const cpu::ProviderOptions cpu_options{config_.plain_kernels, config_.isa, report.threads, config_.precision};
    loaded_.providers = create_providers(options, purpose.engine_failure, cpu_options, config_.strict, report);
  }

  /// All but the model that the optimised graph and the packed weights depend on.
  std::string settings() const {
    std::map<std::string, std::string> config = options_.config;
    for (const char* key : {cache::kFolderEntry, cache::kSizeEntry, kExternalDataEntry}) config.erase(key);
    config["tenspeed.isa"] = loaded_.report.instruction_set;
    config["tenspeed.precision"] = loaded_.report.precision;
    cache::Archive settings;
    settings.write(std::string(build_id()), options_.level, config, options_.dimensions_by_name,
                   options_.dimensions_by_denotation);
    for (const ProviderChoice& choice : options_.providers) {
      const auto is_it = [&](const auto& provider) { return provider->name() == choice.name; };
      if (std::any_of(loaded_.providers.begin(), loaded_.providers.end() - 1, is_it)) {
        settings.write(choice.name, choice.options);
      }
    }
    return settings.written();
  }

  LoadedModel from_source(Report::Cache outcome) { return from_model(read_onnx(source_), std::move(outcome)); }

  LoadedModel from_model(Model model, Report::Cache outcome) {
    compile(optimized(std::move(model)));
    return finish(std::move(outcome));
  }

  LoadedModel from_source_into(cache::ModelCache& cache, const std::string& why_no_hit) {
    cache::Entry entry{optimized(read_onnx(source_)), loaded_.report.passes};
    const ConstantWatch watch;
    compile(entry.model);
    entry.packings = cpu_weights().packings();
    // Other providers read weights in their own ways.
    const auto is_read = [&](const Constant* constant) { return watch.saw(constant) || loaded_.providers.size() > 1; };
    const Report& report = loaded_.report;
    try {
      cache.store(entry, {source_.origin, std::string(version()), report.instruction_set, report.precision}, is_read);
    } catch (const Error& error) {
      return finish({"failed", error.what(), cache.path()});
    }
    return finish({"miss", why_no_hit, cache.path()});
  }

  LoadedModel from_entry(cache::Entry entry, const std::string& path) {
    describe(entry.model);
    loaded_.report.passes = std::move(entry.passes);
    cpu_weights().adopt(std::move(entry.packings));
    compile(entry.model);
    return finish({"hit", "", path});
  }

 private:
  Provider& first_provider() { return *loaded_.providers.front(); }
  cpu::WeightStore& cpu_weights() { return static_cast<cpu::CpuProvider&>(*loaded_.providers.back()).weights(); }

  void describe(const Model& model) {
    loaded_.read_at = std::chrono::steady_clock::now();
    loaded_.metadata = model.metadata;
    loaded_.inputs = model.inputs;
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      const ConstantPtr& initializer = model.defaults[i];
      loaded_.defaults.push_back(initializer ? Value(initializer->tensor()) : Value());
      // The passes rely on the declaration, so a default must fit it as a feed must.
      if (initializer) check_feed(model.inputs[i], loaded_.defaults.back());
    }
  }

  Model optimized(Model model) {
    describe(model);
    attach_custom_operators(*model.graph, options_.custom_operators);
    validate(*model.graph);
    infer_types(*model.graph);
    const std::string& path = options_.optimized_model_path;
    const bool saves_ort = config_.saved_format.empty() ? path.ends_with(".ort") : config_.saved_format == "ORT";
    if (!path.empty() && saves_ort) {
      expand_for_ort(*model.graph);
      // That format has no functions, in which fused nodes are saved.
      run_passes(model, std::min(options_.level, OptimizationLevel::Basic));
      write_ort(model, path);
    }
    const bool may_fuse = options_.level >= OptimizationLevel::Extended;
    if (may_fuse && path.empty()) {
      std::ranges::move(first_provider().before_passes(*model.graph), std::back_inserter(config_.disabled_passes));
    }
    run_passes(model, options_.level);
    if (!path.empty() && !saves_ort) write_onnx(model, path);
    first_provider().after_passes(*model.graph, may_fuse);
    return model;
  }

  void run_passes(Model& model, OptimizationLevel level) {
    const bool widens_half = loaded_.providers.size() == 1 && options_.optimized_model_path.empty();
    std::vector<Report::Pass>& passes = loaded_.report.passes;
    for (const Report::Pass& pass : optimize(model, {level, config_.disabled_passes, logger_, widens_half})) {
      const auto known = std::ranges::find(passes, pass.name, &Report::Pass::name);
      (known != passes.end() ? *known : passes.emplace_back(Report::Pass{pass.name})).rewrites += pass.rewrites;
    }
  }

  void compile(const Model& model) {
    loaded_.outputs = outputs_as_inferred(model);
    std::vector<Provider*> cascade;
    for (const std::unique_ptr<Provider>& provider : loaded_.providers) cascade.push_back(provider.get());
    first_provider().begin_compiling(*model.graph);
    const CopyingThreads copying(loaded_.report.threads);
    Compiler compiler(cascade, config_.strict, loaded_.report);
    loaded_.program = open_borders_ ? compiler.compile_with_open_borders(*model.graph) : compiler.compile(*model.graph);
    loaded_.plan_options = {compiler.memories(), loaded_.report.threads, options_.level >= OptimizationLevel::Layout};
  }

  LoadedModel finish(Report::Cache outcome) {
    for (const std::unique_ptr<Provider>& provider : loaded_.providers) provider->finish_compiling();
    Report& report = loaded_.report;
    report.cache = std::move(outcome);
    first_provider().describe(report);
    for (const Report::Provider& provider : report.providers) {
      if (!provider.reason.empty())
        logger_.log(Severity::Info, "{} is passed over: {}", provider.name, provider.reason);
    }
    if (!report.cache.reason.empty())
      logger_.log(Severity::Info, "cache {}: {}", report.cache.status, report.cache.reason);
    logger_.log(Severity::Info, "{}: {} nodes, {} copies, {} threads, {}", source_.origin, report.nodes.size(),
                report.copies.size(), report.threads, report.instruction_set);
    return std::move(loaded_);
  }

  const ModelSource& source_;
  const SessionOptions& options_;
  bool open_borders_;
  Config config_;
  Logger logger_;
  LoadedModel loaded_;
};

/// Empty if the cache can serve.
std::string why_no_cache(const SessionOptions& options) {
  if (!options.optimized_model_path.empty())
    return "saving the optimised model needs weights that the cache does not keep";
  if (!options.initializers.empty() || !options.external_files.empty()) return "the options supply weights";
  return options.custom_operators.empty() ? "" : "the cache cannot keep custom operators";
}

}  // namespace

LoadedModel load_model(ModelSource source, const SessionOptions& options, const LoadPurpose& purpose) {
  if (!options.custom_operators.empty() && !options.optimized_model_path.empty()) {
    fail(ErrorCode::NotImplemented, "the optimised model cannot be saved from a session with custom operators");
  }
  source.overrides = {options.dimensions_by_name, options.dimensions_by_denotation, options.initializers};
  for (const auto& [location, bytes] : options.external_files)
    source.external_data.substitute(location, {nullptr, bytes});

  std::optional<Loader> loader(std::in_place, source, options, purpose);
  const std::optional<cache::Folder> folder = cache::configured_folder(options.config);
  if (!folder) return loader->from_source({});
  if (const std::string reason = why_no_cache(options); !reason.empty()) return loader->from_source({"off", reason});

  cache::ModelCache cache(*folder, source, loader->settings());
  std::string why_no_hit = "there was no entry";
  try {
    if (std::optional<cache::Entry> entry = cache.find()) return loader->from_entry(std::move(*entry), cache.path());
  } catch (const Error& error) {
    // If the fault is the model's or the options', it comes up again.
    why_no_hit = format("the entry could not be used: {}", error.what());
    loader.emplace(source, options, purpose);
  }
  return loader->from_source_into(cache, why_no_hit);
}

LoadedModel load_model(Model model, const SessionOptions& options) {
  const ModelSource name_only{.origin = model.origin};
  return Loader(name_only, options, {}).from_model(std::move(model), {});
}

}  // namespace tenspeed
