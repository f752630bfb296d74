#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tenspeed/options.h"

namespace tenspeed {

/// Each falls back to those after it. Auto is the engine too, but never insists on it.
enum class Backend { Auto, Engine, Cuda, Cpu };

/// The shapes that an input may have, and the one to tune for.
struct InputProfile {
  std::string name;  ///< empty for the only input of a stage
  Shape min;
  Shape opt;
  Shape max;
};

/// The TOML file that sets up a stage or a session, and that `tenspeed tune` writes. The fields are named as its keys.
struct Settings {
  /// Makes the paths absolute. Errors give the file's full path and the line.
  static Settings from_path(const std::string& path);

  /// The providers with their options, and all else that a session needs but the model.
  SessionOptions session_options() const;

  // [inference]
  std::string model;
  Backend backend = Backend::Auto;
  int device = 0;
  bool fp16 = false;
  std::string engine_cache;
  std::string timing_cache;
  std::optional<int64_t> max_workspace_mb;
  bool enable_fallback_cuda = true;
  int warmup_runs = 5;

  std::optional<InputProfile> input_profile;

  // [tenspeed]
  OptimizationLevel level = OptimizationLevel::All;
  int threads = 0;
  int log_severity = 2;
  /// Advice to the program, which no session acts on: how many threads should run it at once, and the size of the
  /// inputs' first axis, where 0 is no advice.
  int callers = 1;
  int64_t batch = 0;
  std::map<std::string, std::string> config;
  /// By the provider's name. They replace what the keys above give.
  std::map<std::string, std::map<std::string, std::string>> provider_options;
};

}  // namespace tenspeed
