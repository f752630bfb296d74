#pragma once

#include <string_view>

#include "tenspeed/options.h"

namespace tenspeed {

/// Applies a run config entry, as Python and C give them. Throws on a bad value, and on an unknown key that starts with
/// "tenspeed.". Other keys are ONNX Runtime's hints.
void apply_run_entry(RunOptions& options, std::string_view key, std::string_view value);

}  // namespace tenspeed
