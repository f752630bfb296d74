#include "core/log.h"
#include "objects.h"

void OrtLogger::log(int level, const std::string& message, const std::string& location) const {
  if (level < severity) return;
  if (function == nullptr) return tenspeed::Logger(severity).log(static_cast<tenspeed::Severity>(level), "{}", message);
  function(parameter, static_cast<OrtLoggingLevel>(level), "tenspeed", id.c_str(), location.c_str(), message.c_str());
}

namespace tenspeed::c {
namespace {

OrtEnv* make_environment(int severity, const char* id, OrtLoggingFunction function, void* parameter,
                         const OrtThreadingOptions* threading) {
  require(severity >= 0 && severity <= 4, "a log severity must be from 0 to 4, got {}", severity);
  return new OrtEnv{{severity, id != nullptr ? id : "", function, parameter},
                    threading != nullptr ? *threading : OrtThreadingOptions()};
}

void add_threading_options(OrtApi& api) {
  set(api.CreateThreadingOptions, [](OrtThreadingOptions*& out) { out = new OrtThreadingOptions; });
  set(api.SetGlobalIntraOpNumThreads, [](OrtThreadingOptions& options, int threads) { options.threads = threads; });
  set(api.SetGlobalDenormalAsZero, [](OrtThreadingOptions& options) { options.flushes_denormals = true; });
  accept(api.SetGlobalInterOpNumThreads, api.SetGlobalSpinControl);
  set_releases(api.ReleaseThreadingOptions);
}

void add_loggers(OrtApi& api) {
  set(api.Logger_LogMessage, [](const OrtLogger& logger, OrtLoggingLevel level, const char* message, const char* file,
                                int line, const char* function) {
    logger.log(level, text(message), format("{}:{} {}", text(file), line, text(function)));
  });
  set(api.Logger_GetLoggingSeverityLevel,
      [](const OrtLogger& logger, OrtLoggingLevel& out) { out = static_cast<OrtLoggingLevel>(logger.severity); });
}

}  // namespace

void add_environments(OrtApi& api) {
  set(api.CreateEnv, [](OrtLoggingLevel severity, const char* id, OrtEnv*& out) {
    out = make_environment(severity, id, nullptr, nullptr, nullptr);
  });
  set(api.CreateEnvWithCustomLogger,
      [](OrtLoggingFunction function, void* parameter, OrtLoggingLevel severity, const char* id, OrtEnv*& out) {
        out = make_environment(severity, id, function, parameter, nullptr);
      });
  set(api.CreateEnvWithGlobalThreadPools,
      [](OrtLoggingLevel severity, const char* id, const OrtThreadingOptions* threading, OrtEnv*& out) {
        out = make_environment(severity, id, nullptr, nullptr, threading);
      });
  set(api.CreateEnvWithCustomLoggerAndGlobalThreadPools,
      [](OrtLoggingFunction function, void* parameter, OrtLoggingLevel severity, const char* id,
         const OrtThreadingOptions* threading,
         OrtEnv*& out) { out = make_environment(severity, id, function, parameter, threading); });
  set(api.CreateEnvWithOptions, [](const OrtEnvCreationOptions& options, OrtEnv*& out) {
    out = make_environment(options.logging_severity_level, options.log_id, options.custom_logging_function,
                           options.custom_logging_param, options.threading_options);
  });
  set(api.UpdateEnvWithCustomLogLevel, [](OrtEnv& env, OrtLoggingLevel severity) { env.logger.severity = severity; });
  accept(api.EnableTelemetryEvents, api.DisableTelemetryEvents, api.SetLanguageProjection);
  set_releases(api.ReleaseEnv);
  add_threading_options(api);
  add_loggers(api);
}

}  // namespace tenspeed::c
