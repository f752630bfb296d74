#pragma once

#include "formats/onnx/overrides.h"
#include "formats/onnx/protos.h"
#include "formats/onnx/read_tensor.h"
#include "graph/model.h"

namespace tenspeed::onnx {

/// Fills in the graph and the ports of a model that has its metadata.
void read_graph(const ModelProto& proto, TensorReader& tensors, const Overrides& overrides, Model& model);

}  // namespace tenspeed::onnx
