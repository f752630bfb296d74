#include "diagnose/tune/forms.h"

#include <charconv>

#include "cache/settings.h"
#include "core/check.h"
#include "cpu/cpu_provider.h"
#include "formats/onnx.h"
#include "quantize/model_file.h"
#include "runtime/gpu_library.h"
#include "tenspeed/gpu.h"

namespace tenspeed::diagnose::tuning {
namespace {

using quantize::Method;

constexpr const char* kPrecisionEntry = "tenspeed.precision";

bool asks_for_bf16(const Settings& settings) {
  return settings.config.contains(kPrecisionEntry) && settings.config.at(kPrecisionEntry) == "bf16";
}

/// Providers that this machine lacks are left out, as nothing can be measured on them.
Settings settings_of(const SessionOptions& options) {
  Settings settings{
      .backend = Backend::Cpu, .level = options.level, .threads = options.threads, .config = options.config};
  for (auto [name, values] : options.providers) {
    if (name == cpu::kProviderName) break;
    if ((name != kEngineProviderName && name != kCudaProviderName) || gpu::device_count() == 0) continue;
    if (settings.backend == Backend::Cpu)
      settings.backend = name == kCudaProviderName ? Backend::Cuda : Backend::Engine;
    if (const auto id = values.extract("device_id")) {
      const std::string& text = id.mapped();
      require(std::from_chars(text.data(), text.data() + text.size(), settings.device).ptr == text.data() + text.size(),
              "{}: device_id must be a number, got '{}'", name, text);
    }
    if (!values.empty()) settings.provider_options.emplace(name, values);
  }
  return settings;
}

void set_gpu_option(Settings& settings, const std::string& key, const std::string& value) {
  settings.provider_options[std::string(kCudaProviderName)][key] = value;
  if (settings.backend == Backend::Engine) settings.provider_options[std::string(kEngineProviderName)][key] = value;
}

Form engine_in_fp16(Settings settings) {
  settings.fp16 = true;
  for (auto& [name, options] : settings.provider_options) options.erase("trt_fp16_enable");
  return {"fp16", settings, true};
}

void add_gpu_forms(const Settings& usual, bool may_lose, std::vector<Form>& forms) {
  Settings cuda = usual;
  cuda.backend = Backend::Cuda;
  Settings engine = usual;
  engine.backend = Backend::Engine;
  const auto exact = [](Settings settings) {
    set_gpu_option(settings, "use_tf32", "0");
    return Form{"original", settings};
  };
  forms.push_back(exact(cuda));
  if (may_lose) forms.insert(forms.end(), {engine_in_fp16(engine), {"tf32", cuda, true}});
  forms.push_back(exact(engine));
}

void add_lossy_forms(const Settings& usual, const Model& model, std::vector<Form>& forms) {
  if (usual.backend == Backend::Engine) return forms.push_back(engine_in_fp16(usual));
  if (usual.backend == Backend::Cpu) {
    Settings bf16 = usual;
    bf16.config[kPrecisionEntry] = "bf16";
    if (!asks_for_bf16(usual)) forms.push_back({"bf16", bf16, true});
    if (quantize::usual_method(model, true) == Method::Static)
      forms.push_back({"int8-static", usual, true, Method::Static});
    forms.push_back({"int8-dynamic", usual, true, Method::Dynamic});
  }
  forms.push_back({"fp16", usual, true, Method::Float16});
}

/// Trials must leave no traces or models behind, nor push the user's entries out of the cache.
SessionOptions for_trials(SessionOptions options) {
  options.config[cache::kFolderEntry] = "";
  options.enable_profiling = false;
  options.optimized_model_path.clear();
  return options;
}

}  // namespace

std::string Form::provider() const { return settings.session_options().providers.front().name; }

std::vector<Form> list_forms(const Subject& subject, const Request& request, const Model& model) {
  const Settings usual = settings_of(subject.options);
  std::vector<Form> forms = {{asks_for_bf16(usual) ? "bf16" : "original", usual}};
  // Only the host's memory is measured, so a GPU would win that goal by hiding the model.
  if (subject.options.providers.empty() && request.goal != Goal::Memory && gpu::device_count() > 0)
    add_gpu_forms(usual, request.max_error.has_value(), forms);
  if (request.max_error) add_lossy_forms(usual, model, forms);
  return forms;
}

Form mixed_form(Form whole) {
  return {whole.precision + "-mixed", std::move(whole.settings), true, whole.method, nullptr, true};
}

void convert(Form& form, const Subject& subject, std::span<const quantize::Sample> samples, double max_error,
             const std::string& scratch_path, const Progress& progress) {
  quantize::ModelFile file(subject.source());
  const quantize::Recipe recipe{.method = form.method.value(),
                                .keep_io_types = true,
                                .max_error = form.is_mixed ? std::optional(max_error) : std::nullopt};
  const SessionOptions options{.threads = subject.options.threads,
                               .custom_operators = subject.options.custom_operators};
  quantize::quantize_within_budget(file.model, samples, recipe, {for_trials(options), progress});
  write_onnx(file.model, scratch_path);
  const bool is_one_file = !status_of(scratch_path + ".data");
  auto mapped = std::make_shared<const MappedFile>(scratch_path);
  for (const std::string& path : {scratch_path, scratch_path + ".data"}) remove_file(path);
  require(is_one_file, "the converted model is over 2 GB; `tenspeed quantize` writes those");
  form.converted = std::move(mapped);
}

Session load(const Subject& subject, const Form& form, const Settings& settings) {
  const SessionOptions from_file = settings.session_options();
  SessionOptions options = subject.options;
  options.level = from_file.level;
  options.threads = from_file.threads;
  options.providers = from_file.providers;
  options.config = from_file.config;
  if (!form.converted) return subject.load(for_trials(options));
  // The converted model has these built in.
  options.initializers.clear();
  options.external_files.clear();
  const std::string_view bytes = form.converted->bytes();
  Session session(std::as_bytes(std::span(bytes)), for_trials(options));
  form.converted->drop_pages(bytes);
  return session;
}

void require_in_effect(const Form& form, const Session& session) {
  const Report& report = session.report();
  require(session.providers().front() == form.provider(), "{}", report.providers.front().reason);
  require(form.precision != "bf16" || report.precision == "bf16", "{}", report.precision_reason);
}

}  // namespace tenspeed::diagnose::tuning
