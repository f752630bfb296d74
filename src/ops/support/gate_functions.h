#pragma once

#include "graph/operation.h"

namespace tenspeed {

/// One of the activation functions of RNN, GRU and LSTM, with its parameters.
struct GateFunction {
  double (*function)(double x, double alpha, double beta);
  double alpha;
  double beta;

  double operator()(double x) const { return function(x, alpha, beta); }
};

using GateFunctions = SmallVector<GateFunction, 6>;

/// The node's functions, direction by direction: one each for RNN, two for GRU and three for LSTM. Throws if the
/// attributes name too few, or an unknown one.
GateFunctions gate_functions(const Operation& operation, size_t per_direction, size_t directions);

}  // namespace tenspeed
