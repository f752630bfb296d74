#pragma once

#include "diagnose/check.h"

namespace tenspeed::diagnose {

/// Options to check a model with.
struct Setting {
  SessionOptions options;
  CheckResult::Run run;  ///< its verdict is "skipped" if this machine cannot do it, and else empty
};

/// The levels up to the user's, then lower precision, then the user's providers or else all that work here. A fault
/// first shows in the simplest that has it. Throws if one of the user's options is bad.
std::vector<Setting> settings_for(const SessionOptions& user);

/// As the command spells it.
std::string_view level_name(OptimizationLevel level);

}  // namespace tenspeed::diagnose
