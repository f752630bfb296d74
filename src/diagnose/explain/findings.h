#pragma once

#include <vector>

#include "diagnose/explain/explanation.h"
#include "tenspeed/options.h"

namespace tenspeed::diagnose {

/// The few things most worth knowing: settings and noise that distort the rest, then what could be mended by its share
/// of the time, then where the rest goes.
std::vector<Finding> findings_of(const Explanation& explanation, const SessionOptions& options);

}  // namespace tenspeed::diagnose
