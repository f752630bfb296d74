#include "graph/type_info.h"

#include "core/format.h"

namespace tenspeed {

TypeInfo type_of(const Value& value) {
  if (!value.is_tensor()) return {};
  return {value.dtype(), to_dims(value.tensor().shape())};
}

TypeInfo type_of(const DeclaredType& declared) {
  if (declared.kind != DeclaredType::Kind::Tensor) return {};
  if (!declared.shape) return {declared.dtype};
  Dims dims;
  for (const DeclaredDim& dim : *declared.shape) dims.push_back(dim.size ? Dim(*dim.size) : Dim::unknown());
  return {declared.dtype, dims};
}

std::string to_string(const TypeInfo& type) {
  std::string text = type.dtype == DType::Undefined ? "?" : to_string(type.dtype);
  if (type.dims) text += format(" {}", *type.dims);
  if (type.contents) text += format(" = {}", *type.contents);
  return text;
}

}  // namespace tenspeed
