#pragma once

#include "diagnose/check.h"
#include "diagnose/check/record.h"

namespace tenspeed::diagnose {

/// The relative error that the model's coarsest type makes usual. Of two forms of a model, the original has the lower.
double usual_error(const Graph& graph);

/// The other model, with the example's inputs: by name or else by position, and in its own float types.
Example with_same_inputs(Model other, const Example& example);

/// The error of the worst output, matched like the inputs.
double output_error(const Model& converted, const Values& actual, const Model& original, const Values& expected);

/// An entry for each float result in the original's main graph that the converted model has under the same name.
std::vector<CheckResult::Layer> compare_layers(const Example& converted, const Record& original);

}  // namespace tenspeed::diagnose
