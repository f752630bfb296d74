#pragma once

#include <vector>

#include "diagnose/explain/explanation.h"
#include "tenspeed/options.h"

namespace tenspeed::diagnose {

/// For each provider that runs a matrix product. The CPU's float32 rate is that of its registers; other kinds of
/// arithmetic, and devices, are timed on a large product and a large element-wise node.
std::vector<Peaks> measure_peaks(const std::vector<TimedStep>& steps, const Report& report,
                                 const SessionOptions& options);

}  // namespace tenspeed::diagnose
