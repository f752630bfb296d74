#pragma once

#include <string>

#include "diagnose/explain/explanation.h"
#include "diagnose/subject.h"

namespace tenspeed::diagnose {

struct ExplainOptions {
  /// How long to time runs. There are at least 3 and at most 1,001 of each kind, whatever it is.
  double seconds = 2;
  /// Where to write the page; empty for nowhere.
  std::string page;
};

/// Loads and times the model, and says where the time goes.
Explanation explain(const Subject& subject, const ExplainOptions& options);

}  // namespace tenspeed::diagnose
