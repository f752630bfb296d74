#include "tenspeed/model_info.h"

#include "core/format.h"

namespace tenspeed {

std::string onnx_name(const DeclaredType& type) {
  const std::string element = type.element ? onnx_name(*type.element) : "unknown";
  switch (type.kind) {
    case DeclaredType::Kind::Tensor:
      return format("tensor({})", onnx_name(type.dtype));
    case DeclaredType::Kind::Sequence:
      return format("seq({})", element);
    case DeclaredType::Kind::Map:
      return format("map({},{})", onnx_name(type.dtype), element);
    case DeclaredType::Kind::Optional:
      return format("optional({})", element);
    case DeclaredType::Kind::Unknown:
      break;
  }
  return "unknown";
}

std::string to_string(const DeclaredType& type) {
  if (type.kind != DeclaredType::Kind::Tensor) return onnx_name(type);
  if (!type.shape) return to_string(type.dtype);
  std::vector<std::string> dims;
  for (const DeclaredDim& dim : *type.shape) {
    dims.push_back(dim.size ? std::to_string(*dim.size) : dim.name.empty() ? "?" : dim.name);
  }
  return format("{} [{}]", type.dtype, join(dims, ","));
}

}  // namespace tenspeed
