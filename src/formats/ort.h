#pragma once

// ONNX Runtime's format: an ONNX model as FlatBuffers. `read_onnx` reads it too.

#include <string>

#include "graph/model.h"

namespace tenspeed {

/// Writes by rename. The types must be inferred. Throws NotImplemented for what the format cannot hold: fused nodes,
/// optional values, and inner values of unknown type.
void write_ort(const Model& model, const std::string& path);

}  // namespace tenspeed
