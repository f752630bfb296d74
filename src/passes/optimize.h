#pragma once

#include <string>
#include <vector>

#include "core/log.h"
#include "graph/model.h"
#include "tenspeed/options.h"
#include "tenspeed/report.h"

namespace tenspeed {

struct OptimizeOptions {
  OptimizationLevel level = OptimizationLevel::All;
  /// Names of passes to leave out. An unknown name is an error that lists the known ones.
  std::vector<std::string> disabled_passes = {};
  /// At Verbose, it gets the graph as text after each pass that changed it.
  Logger logger = Logger();
  /// Allows `widen_half`, for a graph that is neither saved nor given to a provider with kernels for 16-bit floats.
  bool widens_half = false;
};

/// Rewrites a validated graph whose types are inferred, and its subgraphs. Afterwards every edge has its type.
/// Returns the passes that changed something.
std::vector<Report::Pass> optimize(Model& model, const OptimizeOptions& options);

}  // namespace tenspeed
