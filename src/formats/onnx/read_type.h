#pragma once

#include <string_view>

#include "tenspeed/model_info.h"

namespace tenspeed::onnx {

/// Throws NotImplemented if the number is unknown. Zero gives Undefined.
DType element_type(int64_t number);

/// Reads a TypeProto. Throws NotImplemented for a kind of value that the engine lacks.
DeclaredType read_type(std::string_view message);

}  // namespace tenspeed::onnx
