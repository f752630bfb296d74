#pragma once

#include "quantize/calibrate.h"
#include "quantize/node_filter.h"

namespace tenspeed::quantize {

constexpr float kLargestFloat16 = 65504;

struct Float16Options {
  /// The inputs and outputs that stay float32.
  Names kept_ports = {};
  Names blocked_types = {"CumSum", "Max", "Min", "RoiAlign", "TopK"};
  Names blocked_nodes = {};
  /// A constant that is nearer to zero, but is not zero, gets this magnitude.
  float least_magnitude = 0x1p-24F;
  /// A mask's stand-in for infinity gets this magnitude. Any other constant beyond it keeps its node in float32.
  float largest_magnitude = kLargestFloat16;
};

/// The names of all inputs and outputs.
Names port_names(const Model& model);

/// Makes float32 nodes float16, in subgraphs too, but not those with a value whose range is too near the end of
/// float16's. `ranges` may be empty. Returns the changed nodes.
Names convert_to_float16(Model& model, const Ranges& ranges, const Float16Options& options, const Job& job);

/// Finds the ranges from the samples, if there are any, and throws if the result overflows on them all the same.
Names convert_to_float16(Model& model, std::span<const Sample> samples, const Float16Options& options, const Job& job);

}  // namespace tenspeed::quantize
