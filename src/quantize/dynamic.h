#pragma once

#include "quantize/grid.h"
#include "quantize/job.h"
#include "quantize/node_filter.h"

namespace tenspeed::quantize {

struct DynamicOptions {
  NodeFilter nodes;
  IntegerFormat weights = {.symmetric = true};
  bool per_channel = false;
  /// Leaves a MatMul of two activations alone.
  bool constant_weights_only = true;
  bool in_subgraphs = false;
};

/// Rounds the weights to 8 bits, and has each run round the activations that meet them. Returns the changed nodes.
Names quantize_dynamic(Model& model, const DynamicOptions& options, const Job& job);

}  // namespace tenspeed::quantize
