#pragma once

#include "diagnose/check.h"
#include "diagnose/check/example.h"

namespace tenspeed::diagnose {

/// The output of that name, or else that result in the main graph. Throws, listing the outputs, if there is neither.
Edge& find_tensor(const Model& model, const std::string& name);

/// Adds an entry for each expected value, in the graph's order, and a finding for the first that is wrong.
void compare_with_expected(const Example& example, const CheckOptions& options, CheckResult& result);

}  // namespace tenspeed::diagnose
