#include "values.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed::web {
namespace {

Json describe_tensor(const Tensor& tensor) {
  Json described{{"type", to_string(tensor.dtype())}, {"dims", Json::array()}};
  for (const int64_t size : tensor.shape()) described["dims"].push_back(size);
  if (tensor.dtype() == DType::String) {
    Json& strings = described["strings"] = Json::array();
    for (const std::string& text : tensor.span<std::string>()) strings.push_back(text);
  } else {
    described["block"] = {{"address", reinterpret_cast<uintptr_t>(tensor.raw())}, {"length", tensor.byte_size()}};
  }
  return described;
}

}  // namespace

std::string_view bytes_of(const Json& block) {
  return {reinterpret_cast<const char*>(block.at("address").get<uintptr_t>()), block.at("length").get<size_t>()};
}

Tensor tensor_of(const Json& described) {
  Shape shape;
  for (const Json& size : described.at("dims")) shape.push_back(size.get<int64_t>());
  const std::string name = described.at("type");
  const std::optional<DType> dtype = dtype_from_name(name);
  if (!dtype) fail(ErrorCode::InvalidArgument, "expected an element type, got '{}'", name);
  if (dtype == DType::String) return Tensor::of(shape, described.at("strings").get<std::vector<std::string>>());

  const std::string_view bytes = bytes_of(described.at("block"));
  Tensor tensor = Tensor::borrow(*dtype, shape, bytes.data());
  const uint64_t needed = static_cast<uint64_t>(tensor.size()) * size_of(*dtype);
  require(bytes.size() == needed, "{} needs {} bytes, got {}", tensor, needed, bytes.size());
  if (dtype == DType::Bool) {
    for (uint8_t& byte : std::span(static_cast<uint8_t*>(tensor.raw()), bytes.size())) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

Json describe(const Value& value) {
  if (value.is_none()) return nullptr;
  if (value.is_tensor()) return describe_tensor(value.tensor());
  if (value.kind() == ValueKind::Map) {
    return {{"keys", describe_tensor(value.map_keys())}, {"values", describe_tensor(value.map_values())}};
  }
  Json items = Json::array();
  for (const Value& item : value.items()) items.push_back(describe(item));
  return {{"items", std::move(items)}};
}

Json describe(const Port& port) {
  const bool is_tensor = port.type.kind == DeclaredType::Kind::Tensor;
  Json described{{"name", port.name}, {"isTensor", is_tensor}};
  if (!is_tensor) return described;
  described["type"] = to_string(port.type.dtype);
  Json& shape = described["shape"] = Json::array();
  for (const DeclaredDim& dim : port.type.shape.value_or(std::vector<DeclaredDim>())) {
    shape.push_back(dim.size ? Json(*dim.size) : Json(dim.name));
  }
  return described;
}

}  // namespace tenspeed::web
