#pragma once

#include "tenspeed/report.h"

namespace tenspeed::cli {

/// Measures the float32 operations a second that the session's threads and instruction set reach without touching
/// memory.
double peak_flops_per_second(const Report& report);

}  // namespace tenspeed::cli
