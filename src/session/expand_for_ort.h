#pragma once

#include "graph/graph.h"

namespace tenspeed {

/// Writes out the activations for which ONNX Runtime has no kernel. It does so itself in an .onnx file, but not in an
/// .ort file. The types must be inferred.
void expand_for_ort(Graph& graph);

}  // namespace tenspeed
