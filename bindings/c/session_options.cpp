#include "objects.h"

namespace tenspeed::c {
namespace {

using Options = OrtSessionOptions&;

void set_level(Options options, GraphOptimizationLevel level) {
  require((level >= ORT_DISABLE_ALL && level <= ORT_ENABLE_LAYOUT) || level == ORT_ENABLE_ALL,
          "the optimisation level must be 0, 1, 2, 3 or 99, got {}", static_cast<int>(level));
  options.engine.level = static_cast<OptimizationLevel>(level);
}

void add_logging(OrtApi& api) {
  set(api.SetSessionLogId, [](Options options, const char* id) { options.logger.id = text(id); });
  set(api.SetSessionLogSeverityLevel, [](Options options, int severity) { options.logger.severity = severity; });
  set(api.SetUserLoggingFunction, [](Options options, OrtLoggingFunction function, void* parameter) {
    options.logger.function = function;
    options.logger.parameter = parameter;
  });
  set(api.EnableProfiling, [](Options options, const char* prefix) {
    options.engine.profile_file_prefix = text(prefix);
    options.engine.enable_profiling = true;
  });
  set(api.DisableProfiling, [](Options options) { options.engine.enable_profiling = false; });
}

void add_config_entries(OrtApi& api) {
  set(api.AddSessionConfigEntry,
      [](Options options, const char* key, const char* value) { options.engine.config[text(key)] = text(value); });
  set(api.HasSessionConfigEntry, [](const OrtSessionOptions& options, const char* key, int& out) {
    out = options.engine.config.contains(text(key)) ? 1 : 0;
  });
  set(api.GetSessionConfigEntry, [](const OrtSessionOptions& options, const char* key, char* buffer, size_t& size) {
    require(options.engine.config.contains(text(key)), "there is no config entry '{}'", key);
    copy_out(options.engine.config.at(key), buffer, size);
  });
  set(api.GetSessionOptionsConfigEntries, [](const OrtSessionOptions& options, OrtKeyValuePairs*& out) {
    out = new OrtKeyValuePairs(options.engine.config);
  });
}

void add_overrides(OrtApi& api) {
  set(api.AddFreeDimensionOverride, [](Options options, const char* denotation, int64_t size) {
    options.engine.dimensions_by_denotation[text(denotation)] = size;
  });
  set(api.AddFreeDimensionOverrideByName,
      [](Options options, const char* name, int64_t size) { options.engine.dimensions_by_name[text(name)] = size; });
  set(api.AddInitializer, [](Options options, const char* name, const OrtValue& value) {
    options.engine.initializers[text(name)] = on_host(value).tensor();
  });
  // Unlike the last one's, these may be freed once a session has them.
  set(api.AddExternalInitializers,
      [](Options options, const char* const* names, const OrtValue* const* values, size_t count) {
        for (size_t i = 0; i < count; ++i) {
          options.engine.initializers[text(array(names, count)[i])] =
              on_host(not_null(array(values, count)[i])).tensor().clone();
        }
      });
  set(api.AddExternalInitializersFromFilesInMemory,
      [](Options options, const char* const* names, char* const* buffers, const size_t* lengths, size_t count) {
        for (size_t i = 0; i < count; ++i) {
          const std::span bytes = array(array(buffers, count)[i], array(lengths, count)[i]);
          options.engine.external_files[text(array(names, count)[i])] = {bytes.data(), bytes.size()};
        }
      });
}

/// What has no effect, but can be read back.
void add_remembered(OrtApi& api) {
  set(api.SetSessionExecutionMode, [](Options options, ExecutionMode mode) { options.execution_mode = mode; });
  set(api.GetSessionExecutionMode,
      [](const OrtSessionOptions& options, ExecutionMode& out) { out = options.execution_mode; });
  set(api.EnableMemPattern, [](Options options) { options.has_memory_pattern = true; });
  set(api.DisableMemPattern, [](Options options) { options.has_memory_pattern = false; });
  set(api.GetMemPatternEnabled,
      [](const OrtSessionOptions& options, int& out) { out = options.has_memory_pattern ? 1 : 0; });
}

}  // namespace

void add_session_options(OrtApi& api) {
  set(api.CreateSessionOptions, [](OrtSessionOptions*& out) { out = new OrtSessionOptions; });
  set(api.CloneSessionOptions,
      [](const OrtSessionOptions& options, OrtSessionOptions*& out) { out = new OrtSessionOptions(options); });
  set(api.SetSessionGraphOptimizationLevel,
      [](Options options, GraphOptimizationLevel level) { set_level(options, level); });
  set(api.SetOptimizedModelFilePath,
      [](Options options, const char* path) { options.engine.optimized_model_path = text(path); });
  set(api.SetIntraOpNumThreads, [](Options options, int threads) { options.engine.threads = threads; });
  set(api.DisablePerSessionThreads, [](Options options) { options.has_own_threads = false; });
  accept(api.EnableCpuMemArena, api.DisableCpuMemArena, api.SetSessionLogVerbosityLevel, api.SetInterOpNumThreads,
         api.SetDeterministicCompute);
  set_releases(api.ReleaseSessionOptions);
  add_logging(api);
  add_config_entries(api);
  add_overrides(api);
  add_remembered(api);
}

}  // namespace tenspeed::c
