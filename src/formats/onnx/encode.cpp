#include "formats/onnx/encode.h"

#include "formats/onnx/bit_packing.h"
#include "formats/onnx/field_numbers.h"

namespace tenspeed::onnx {
namespace {

std::string encode_shape(const std::vector<DeclaredDim>& dims) {
  std::string shape;
  for (const DeclaredDim& dim : dims) {
    std::string message;
    if (dim.size) {
      put(message, dim_field::kSize, *dim.size);
    } else if (!dim.name.empty()) {
      put(message, dim_field::kName, dim.name);
    }
    put(shape, shape_field::kDim, message);
  }
  return shape;
}

std::string encode_type(const DeclaredType& type) {
  using Kind = DeclaredType::Kind;
  const std::string element = type.element ? encode_type(*type.element) : "";
  std::string message;
  std::string details;
  switch (type.kind) {
    case Kind::Tensor:
      put(details, tensor_type_field::kElementType, static_cast<int64_t>(type.dtype));
      if (type.shape) put(details, tensor_type_field::kShape, encode_shape(*type.shape));
      put(message, type_field::kTensor, details);
      break;
    case Kind::Map:
      put(details, map_type_field::kKey, static_cast<int64_t>(type.dtype));
      put(details, map_type_field::kValue, element);
      put(message, type_field::kMap, details);
      break;
    case Kind::Sequence:
    case Kind::Optional:
      put(details, container_type_field::kElement, element);
      put(message, type.kind == Kind::Sequence ? type_field::kSequence : type_field::kOptional, details);
      break;
    case Kind::Unknown:
      break;
  }
  return message;
}

// Appends an attribute's value, and returns its kind.
struct PutValue {
  std::string& message;

  AttributeKind operator()(int64_t value) const {
    put(message, attribute_field::kInt, value);
    return AttributeKind::Int;
  }
  AttributeKind operator()(float value) const {
    protozero::pbf_writer(message).add_float(attribute_field::kFloat, value);
    return AttributeKind::Float;
  }
  AttributeKind operator()(const std::string& value) const {
    put(message, attribute_field::kString, value);
    return AttributeKind::String;
  }
  AttributeKind operator()(const Tensor& value) const {
    put(message, attribute_field::kTensor, encode_tensor({}, Constant(value)));
    return AttributeKind::Tensor;
  }
  AttributeKind operator()(const std::vector<int64_t>& values) const {
    for (const int64_t value : values) put(message, attribute_field::kInts, value);
    return AttributeKind::Ints;
  }
  AttributeKind operator()(const std::vector<float>& values) const {
    for (const float value : values) protozero::pbf_writer(message).add_float(attribute_field::kFloats, value);
    return AttributeKind::Floats;
  }
  AttributeKind operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) put(message, attribute_field::kStrings, value);
    return AttributeKind::Strings;
  }
  AttributeKind operator()(const DeclaredType& value) const {
    put(message, attribute_field::kType, encode_type(value));
    return AttributeKind::Type;
  }
};

}  // namespace

void put_header(std::string& message, uint32_t number, uint64_t size) {
  protozero::add_varint_to_buffer(&message,
                                  protozero::tag_and_type(number, protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&message, size);
}

std::string encode_entry(std::string_view key, std::string_view value) {
  std::string message;
  put(message, entry_field::kKey, key);
  put(message, entry_field::kValue, value);
  return message;
}

std::string encode_opset(std::string_view domain, int64_t version) {
  std::string message;
  put(message, opset_field::kDomain, domain);
  put(message, opset_field::kVersion, version);
  return message;
}

std::string encode_port(std::string_view name, const DeclaredType& type) {
  std::string message;
  put(message, value_info_field::kName, name);
  if (type.kind != DeclaredType::Kind::Unknown) put(message, value_info_field::kType, encode_type(type));
  return message;
}

std::string encode_tensor_head(std::string_view name, const Constant& constant) {
  std::string message;
  for (const int64_t size : constant.shape()) put(message, tensor_field::kDims, size);
  put(message, tensor_field::kElementType, static_cast<int64_t>(constant.dtype()));
  if (!name.empty()) put(message, tensor_field::kName, name);
  return message;
}

std::string encode_tensor(std::string_view name, const Constant& constant) {
  std::string message = encode_tensor_head(name, constant);
  if (constant.dtype() == DType::String) {
    for (const std::string& text : constant.tensor().span<std::string>()) put(message, tensor_field::kStrings, text);
  } else {
    std::string buffer;
    put(message, tensor_field::kRaw, raw_elements(constant, buffer));
  }
  return message;
}

void put_external(std::string& tensor, std::string_view location, uint64_t offset, uint64_t length) {
  put(tensor, tensor_field::kExternal, encode_entry("location", location));
  put(tensor, tensor_field::kExternal, encode_entry("offset", std::to_string(offset)));
  put(tensor, tensor_field::kExternal, encode_entry("length", std::to_string(length)));
  put(tensor, tensor_field::kLocation, kExternalLocation);
}

std::string_view raw_elements(const Constant& constant, std::string& buffer) {
  const std::string_view elements(static_cast<const char*>(constant.bytes()), constant.byte_size());
  if (!is_sub_byte(constant.dtype())) return elements;
  buffer = pack_bits(constant.dtype(), elements);
  return buffer;
}

std::string encode_attribute(std::string_view name, const Attribute& value) {
  std::string message;
  put(message, attribute_field::kName, name);
  const AttributeKind kind = std::visit(PutValue{message}, value);
  put(message, attribute_field::kKind, static_cast<int64_t>(kind));
  return message;
}

std::string encode_graph_attribute(std::string_view name, std::string_view graph) {
  std::string message;
  put(message, attribute_field::kName, name);
  put(message, attribute_field::kGraph, graph);
  put(message, attribute_field::kKind, static_cast<int64_t>(AttributeKind::Graph));
  return message;
}

}  // namespace tenspeed::onnx
