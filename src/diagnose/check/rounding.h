#pragma once

// How far right answers may lie apart.

#include "diagnose/check/example.h"

namespace tenspeed::diagnose {

/// Of the coarsest arithmetic in a run.
struct Rounding {
  double tolerance;  ///< a relative error that needs no explaining
  double noise;      ///< somewhat more than one operator's relative error
};

/// From the types in the graph, and the precision that a session reports.
Rounding rounding_of(const Graph& graph, const Report& report = {});

/// "fp32", "tf32", "fp16" or "bf16".
std::string precision_of(const Report& report);

/// How far each output moves from `expected` when the inputs and all computed floats are off by up to that share.
/// The opposite `noise` moves each the other way, so one of the two crosses any threshold that is near.
std::vector<double> drift_of(const Example& example, const Values& expected, double noise);

}  // namespace tenspeed::diagnose
