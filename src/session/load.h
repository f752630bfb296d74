#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "formats/model_source.h"
#include "runtime/plan.h"
#include "runtime/provider.h"
#include "tenspeed/options.h"
#include "tenspeed/report.h"

namespace tenspeed {

/// A model that is ready to run, and depends on its source no longer.
struct LoadedModel {
  ModelMetadata metadata;
  std::vector<Port> inputs;
  std::vector<Value> defaults;  ///< for each input, its initializer or none
  std::vector<Port> outputs;
  Report report;
  bool flushes_denormals = false;
  std::chrono::steady_clock::time_point read_at;  ///< when reading ended and the rest began

  // Each of these refers to those before it.
  std::vector<std::unique_ptr<Provider>> providers;
  Program program;
  PlanOptions plan_options;
};

struct LoadPurpose {
  /// The caller moves inputs and outputs between memories. Otherwise the program takes and gives them on the host.
  bool open_borders = false;
  /// Why an earlier attempt could not build an engine, if there was one.
  std::string engine_failure;
};

/// Reads, optimises and compiles the model, or compiles what the cache has of it.
LoadedModel load_model(ModelSource source, const SessionOptions& options, const LoadPurpose& purpose = {});

/// The same for a model that a tool has made. It is never cached.
LoadedModel load_model(Model model, const SessionOptions& options);

}  // namespace tenspeed
