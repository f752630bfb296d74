#pragma once

#include "formats/onnx/protos.h"
#include "formats/onnx/read_tensor.h"
#include "graph/operation.h"

namespace tenspeed::onnx {

/// For any attribute but a graph or a reference. The value holds no view of the model's bytes.
Attribute read_attribute(const AttributeProto& attribute, TensorReader& tensors);

/// The value of a Constant node with this attribute. `name` differs from the attribute's own in a function.
ConstantPtr read_constant(std::string_view name, const AttributeProto& attribute, TensorReader& tensors);

}  // namespace tenspeed::onnx
