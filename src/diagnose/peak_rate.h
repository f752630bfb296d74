#pragma once

#include "tenspeed/report.h"

namespace tenspeed::diagnose {

/// Measures the float32 operations a second that the session's threads and instruction set reach without touching
/// memory.
double peak_flops_per_second(const Report& report);

struct ReadRates {
  double memory = 0;
  double cache = 0;  ///< of data that fit a core's second-level cache
};

/// Measures the bytes a second that they read.
ReadRates peak_bytes_per_second(const Report& report);

}  // namespace tenspeed::diagnose
