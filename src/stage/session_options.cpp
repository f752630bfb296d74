#include "core/check.h"
#include "runtime/gpu_library.h"
#include "tenspeed/settings.h"

namespace tenspeed {
namespace {

ProviderChoice cuda_choice(const Settings& settings) {
  return {std::string(kCudaProviderName), {{"device_id", std::to_string(settings.device)}}};
}

ProviderChoice engine_choice(const Settings& settings) {
  constexpr int64_t kMebibyte = 1 << 20;
  std::map<std::string, std::string> options = cuda_choice(settings).options;
  options.emplace("trt_fp16_enable", settings.fp16 ? "1" : "0");
  if (settings.max_workspace_mb)
    options["trt_max_workspace_size"] = std::to_string(checked_multiply(*settings.max_workspace_mb, kMebibyte));
  if (!settings.engine_cache.empty())
    options.insert({{"trt_engine_cache_enable", "1"}, {"trt_engine_cache_path", settings.engine_cache}});
  if (!settings.timing_cache.empty())
    options.insert({{"trt_timing_cache_enable", "1"}, {"trt_timing_cache_path", settings.timing_cache}});
  if (const std::optional<InputProfile>& profile = settings.input_profile) {
    options["trt_profile_min_shapes"] = format("{}:{}", profile->name, join(profile->min, "x"));
    options["trt_profile_opt_shapes"] = format("{}:{}", profile->name, join(profile->opt, "x"));
    options["trt_profile_max_shapes"] = format("{}:{}", profile->name, join(profile->max, "x"));
  }
  return {std::string(kEngineProviderName), options};
}

}  // namespace

SessionOptions Settings::session_options() const {
  SessionOptions options{.level = level, .threads = threads, .log_severity = log_severity, .config = config};
  const bool has_engine = backend == Backend::Auto || backend == Backend::Engine;
  if (has_engine) options.providers.push_back(engine_choice(*this));
  if (backend == Backend::Cuda || (has_engine && enable_fallback_cuda)) options.providers.push_back(cuda_choice(*this));
  for (ProviderChoice& choice : options.providers) {
    if (!provider_options.contains(choice.name)) continue;
    for (const auto& [key, value] : provider_options.at(choice.name)) choice.options[key] = value;
  }
  options.providers.push_back({"CPUExecutionProvider"});
  return options;
}

}  // namespace tenspeed
