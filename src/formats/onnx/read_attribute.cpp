#include "formats/onnx/read_attribute.h"

#include <cstring>

#include "core/check.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/read_type.h"

namespace tenspeed::onnx {
namespace {

using Kind = AttributeKind;

std::vector<int64_t> read_ints(std::string_view message, uint32_t number) {
  std::vector<int64_t> values;
  for (Fields field(message); field.next();) {
    if (field.number() == number) field.each_integer([&](int64_t value) { values.push_back(value); });
  }
  return values;
}

std::vector<float> read_floats(std::string_view message, uint32_t number) {
  std::vector<float> values;
  for (Fields field(message); field.next();) {
    if (field.number() != number) continue;
    const std::string_view bytes = field.fixed(sizeof(float));
    for (size_t i = 0; i < bytes.size(); i += sizeof(float)) {
      std::memcpy(&values.emplace_back(), &bytes[i], sizeof(float));
    }
  }
  return values;
}

std::vector<std::string> read_strings(std::string_view message) {
  std::vector<std::string> values;
  for (Fields field(message); field.next();) {
    if (field.number() == attribute_field::kStrings) values.emplace_back(field.bytes());
  }
  return values;
}

// Writers that use proto3 leave out a field that is zero.
template <class T>
T last_or_zero(const std::vector<T>& values) {
  return values.empty() ? T{} : values.back();
}

ConstantPtr read_tensor(const AttributeProto& attribute, TensorReader& tensors) {
  if (attribute.kind == Kind::Tensor) return tensors.read(find_bytes(attribute.message, attribute_field::kTensor));
  return tensors.read_sparse(find_bytes(attribute.message, attribute_field::kSparseTensor));
}

template <class T>
Tensor vector_of(const Attribute& value) {
  const auto& elements = std::get<std::vector<T>>(value);
  return Tensor::of<T>({std::ssize(elements)}, elements);
}

}  // namespace

Attribute read_attribute(const AttributeProto& attribute, TensorReader& tensors) {
  const std::string_view message = attribute.message;
  switch (attribute.kind) {
    case Kind::Float:
      return last_or_zero(read_floats(message, attribute_field::kFloat));
    case Kind::Int:
      return last_or_zero(read_ints(message, attribute_field::kInt));
    case Kind::String:
      return std::string(find_bytes(message, attribute_field::kString));
    case Kind::Floats:
      return read_floats(message, attribute_field::kFloats);
    case Kind::Ints:
      return read_ints(message, attribute_field::kInts);
    case Kind::Strings:
      return read_strings(message);
    case Kind::Tensor:
    case Kind::SparseTensor:
      return read_tensor(attribute, tensors)->tensor();
    case Kind::Type:
      return read_type(find_bytes(message, attribute_field::kType));
    case Kind::Undefined:
      fail(ErrorCode::InvalidGraph, "attribute '{}' has no type and no value", attribute.name);
    case Kind::Tensors:
    case Kind::SparseTensors:
    case Kind::Graphs:
    case Kind::Types:
      fail(ErrorCode::NotImplemented, "attribute '{}' is a list of tensors, graphs or types, which no operator takes",
           attribute.name);
    default:
      fail(ErrorCode::NotImplemented, "attribute '{}' has the unknown type {}", attribute.name,
           static_cast<int64_t>(attribute.kind));
  }
}

ConstantPtr read_constant(std::string_view name, const AttributeProto& attribute, TensorReader& tensors) {
  const auto is = [&](std::string_view form, Kind kind) { return name == form && attribute.kind == kind; };
  if (is("value", Kind::Tensor) || is("sparse_value", Kind::SparseTensor)) return read_tensor(attribute, tensors);
  const auto value = [&] { return read_attribute(attribute, tensors); };
  Tensor tensor;
  if (is("value_float", Kind::Float)) tensor = Tensor::scalar(std::get<float>(value()));
  if (is("value_int", Kind::Int)) tensor = Tensor::scalar(std::get<int64_t>(value()));
  if (is("value_string", Kind::String)) tensor = Tensor::scalar(std::get<std::string>(value()));
  if (is("value_floats", Kind::Floats)) tensor = vector_of<float>(value());
  if (is("value_ints", Kind::Ints)) tensor = vector_of<int64_t>(value());
  if (is("value_strings", Kind::Strings)) tensor = vector_of<std::string>(value());
  if (tensor.dtype() == DType::Undefined) {
    fail(ErrorCode::InvalidGraph, "attribute '{}' is not one of Constant's, or has the wrong type", name);
  }
  return std::make_shared<const Constant>(std::move(tensor));
}

}  // namespace tenspeed::onnx
