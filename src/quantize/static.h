#pragma once

#include "quantize/calibrate.h"
#include "quantize/grid.h"
#include "quantize/node_filter.h"

namespace tenspeed::quantize {

struct StaticOptions {
  NodeFilter nodes;
  IntegerFormat activations;
  IntegerFormat weights = {.symmetric = true};
  bool per_channel = false;
  /// QLinearConv and its kin, in place of float operators between DequantizeLinear and QuantizeLinear.
  bool operator_form = false;
  /// Leaves a MatMul of two activations alone.
  bool constant_weights_only = false;
  /// An operator that only moves data is quantised even where its input would not be otherwise.
  bool forces_inputs = false;
  /// A Relu or Clip stays even where rounding does its work.
  bool keeps_activations = false;
  /// Weights stay float, and pass through a QuantizeLinear.
  bool keeps_float_weights = false;
  /// Each reader of a value gets its own QuantizeLinear and DequantizeLinear.
  bool dedicated_pairs = false;
  /// The types of operators whose results are not rounded on their own account.
  Names float_result_types = {};
};

/// Raises the opset as far as the options need. It comes before calibration, since it may add values.
void prepare_for_static(Model& model, const StaticOptions& options);

/// Rounds weights and activations of the main graph to grids that are fixed now. Returns the nodes that are quantised
/// on their own account, and not just because their input is.
Names quantize_static(Model& model, const Ranges& ranges, const StaticOptions& options, const Job& job);

}  // namespace tenspeed::quantize
