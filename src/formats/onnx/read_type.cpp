#include "formats/onnx/read_type.h"

#include "core/check.h"
#include "formats/onnx/field_numbers.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/read_limits.h"

namespace tenspeed::onnx {
namespace {

using Kind = DeclaredType::Kind;

DeclaredType read_nested_type(std::string_view message, int depth);

DeclaredDim read_dim(std::string_view message) {
  DeclaredDim dim;
  for (Fields field(message); field.next();) {
    // Some exporters write -1 for a size that varies.
    if (field.number() == dim_field::kSize && field.integer() >= 0) dim = {.size = field.integer()};
    if (field.number() == dim_field::kName) dim = {.name = std::string(field.bytes())};
  }
  return dim;
}

std::vector<DeclaredDim> read_shape(std::string_view message) {
  std::vector<DeclaredDim> shape;
  for (Fields field(message); field.next();) {
    if (field.number() == shape_field::kDim) shape.push_back(read_dim(field.bytes()));
    if (shape.size() > kMostAxes) fail(ErrorCode::InvalidGraph, "expected at most {} axes, got more", kMostAxes);
  }
  return shape;
}

DeclaredType read_tensor_type(std::string_view message) {
  DeclaredType type{Kind::Tensor};
  for (Fields field(message); field.next();) {
    if (field.number() == tensor_type_field::kElementType) type.dtype = element_type(field.integer());
    if (field.number() == tensor_type_field::kShape) type.shape = read_shape(field.bytes());
  }
  return type;
}

DeclaredType read_container(Kind kind, std::string_view message, int depth) {
  DeclaredType type{kind};
  std::string_view element;
  for (Fields field(message); field.next();) {
    if (kind != Kind::Map) {
      if (field.number() == container_type_field::kElement) element = field.bytes();
    } else if (field.number() == map_type_field::kKey) {
      type.dtype = element_type(field.integer());
    } else if (field.number() == map_type_field::kValue) {
      element = field.bytes();
    }
  }
  type.element = std::make_shared<const DeclaredType>(read_nested_type(element, depth + 1));
  return type;
}

DeclaredType read_nested_type(std::string_view message, int depth) {
  if (depth > kMostNestedTypes) fail(ErrorCode::InvalidGraph, "types nest more than {} deep", kMostNestedTypes);
  for (Fields field(message); field.next();) {
    switch (field.number()) {
      case type_field::kTensor:
        return read_tensor_type(field.bytes());
      case type_field::kSequence:
        return read_container(Kind::Sequence, field.bytes(), depth);
      case type_field::kMap:
        return read_container(Kind::Map, field.bytes(), depth);
      case type_field::kOptional:
        return read_container(Kind::Optional, field.bytes(), depth);
      case type_field::kDenotation:
        break;
      case type_field::kSparseTensor:
        fail(ErrorCode::NotImplemented, "expected a tensor, sequence, map or optional, got a sparse tensor");
      case type_field::kOpaque:
        fail(ErrorCode::NotImplemented, "expected a tensor, sequence, map or optional, got an opaque type");
      default:
        fail(ErrorCode::NotImplemented, "expected a tensor, sequence, map or optional, got the unknown kind {}",
             field.number());
    }
  }
  return {};
}

}  // namespace

DType element_type(int64_t number) {
  if (number == 0) return DType::Undefined;
  if (const auto dtype = dtype_from_onnx(number)) return *dtype;
  fail(ErrorCode::NotImplemented, "the element type {} is unknown", number);
}

DeclaredType read_type(std::string_view message) { return read_nested_type(message, 0); }

}  // namespace tenspeed::onnx
