#pragma once

#include "graph/model.h"

namespace tenspeed::quantize {

/// Rewrites the standard operators for that opset, which is 11, 13 or 21, unless the model's is as new. Throws
/// NotImplemented, naming the node, for the few that have no newer form.
void raise_opset(Model& model, int64_t opset);

}  // namespace tenspeed::quantize
