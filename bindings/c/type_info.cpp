#include <algorithm>

#include "objects.h"

using tenspeed::DeclaredType;

struct OrtTensorTypeAndShapeInfo {
  DeclaredType type{DeclaredType::Kind::Tensor};
};
struct OrtSequenceTypeInfo {
  DeclaredType type;
};
struct OrtMapTypeInfo {
  DeclaredType type;
};
struct OrtOptionalTypeInfo {
  DeclaredType type;
};

/// The casts point into it.
struct OrtTypeInfo {
  DeclaredType::Kind kind;
  OrtTensorTypeAndShapeInfo tensor;
  OrtSequenceTypeInfo sequence;
  OrtMapTypeInfo map;
  OrtOptionalTypeInfo optional;
};

namespace tenspeed::c {
namespace {

using Kind = DeclaredType::Kind;
using TensorInfo = OrtTensorTypeAndShapeInfo;

ONNXType onnx_type(Kind kind) {
  constexpr ONNXType kByKind[] = {ONNX_TYPE_UNKNOWN, ONNX_TYPE_TENSOR, ONNX_TYPE_SEQUENCE, ONNX_TYPE_MAP,
                                  ONNX_TYPE_OPTIONAL};
  return kByKind[static_cast<size_t>(kind)];
}

std::span<const DeclaredDim> dims_of(const TensorInfo& info) {
  return info.type.shape ? *info.type.shape : std::span<const DeclaredDim>();
}

/// All bits are set where a size is unknown.
size_t count_elements(const TensorInfo& info) {
  Shape shape;
  for (const DeclaredDim& dim : dims_of(info)) {
    if (!dim.size) return SIZE_MAX;
    shape.push_back(*dim.size);
  }
  return element_count(shape);
}

void add_tensor_info(OrtApi& api) {
  using Info = const TensorInfo&;
  set(api.CreateTensorTypeAndShapeInfo, [](TensorInfo*& out) { out = new TensorInfo; });
  set(api.GetTensorTypeAndShape,
      [](const OrtValue& value, TensorInfo*& out) { out = new TensorInfo{type_of_value(value.value.tensor())}; });
  set(api.SetTensorElementType,
      [](TensorInfo& info, ONNXTensorElementDataType type) { info.type.dtype = to_dtype(type); });
  set(api.SetDimensions, [](TensorInfo& info, const int64_t* sizes, size_t rank) {
    info.type.shape.emplace();
    for (const int64_t size : array(sizes, rank))
      info.type.shape->push_back(size < 0 ? DeclaredDim() : DeclaredDim{size});
  });
  set(api.SetSymbolicDimensions, [](TensorInfo& info, const char** names, size_t rank) {
    if (!info.type.shape) info.type.shape.emplace();
    info.type.shape->resize(std::max(rank, info.type.shape->size()));
    for (size_t i = 0; i < rank; ++i) (*info.type.shape)[i].name = text(array(names, rank)[i]);
  });
  set(api.GetTensorElementType,
      [](Info info, ONNXTensorElementDataType& out) { out = to_element_type(info.type.dtype); });
  set(api.GetDimensionsCount, [](Info info, size_t& out) { out = dims_of(info).size(); });
  set(api.GetDimensions, [](Info info, int64_t* sizes, size_t room) {
    for (size_t i = 0; i < std::min(room, dims_of(info).size()); ++i)
      array(sizes, room)[i] = dims_of(info)[i].size.value_or(-1);
  });
  set(api.GetSymbolicDimensions, [](Info info, const char** names, size_t room) {
    for (size_t i = 0; i < std::min(room, dims_of(info).size()); ++i)
      array(names, room)[i] = dims_of(info)[i].name.c_str();
  });
  set(api.GetTensorShapeElementCount, [](Info info, size_t& out) { out = count_elements(info); });
  api.TensorTypeAndShape_HasShape = [](const TensorInfo* info) { return info->type.shape.has_value(); };
  set_releases(api.ReleaseTensorTypeAndShapeInfo);
}

template <Kind kKind, auto kPart, class Part>
void set_cast(OrtStatus* (*&slot)(const OrtTypeInfo*, const Part**)) {
  set(slot, [](const OrtTypeInfo& info, const Part*& out) { out = info.kind == kKind ? &(info.*kPart) : nullptr; });
}

template <class Container>
void set_element_getter(OrtStatus* (*&slot)(const Container*, OrtTypeInfo**)) {
  set(slot, [](const Container& info, OrtTypeInfo*& out) {
    out = make_type_info(info.type.element ? *info.type.element : DeclaredType());
  });
}

DeclaredType container(Kind kind, DType keys, DeclaredType element) {
  return {kind, keys, std::nullopt, std::make_shared<const DeclaredType>(std::move(element))};
}

/// Where the API's numbers are not ONNX's.
constexpr std::pair<ONNXTensorElementDataType, DType> kRenumbered[] = {
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, DType::Undefined},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, DType::UInt2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2, DType::Int2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E8M0, DType::Float8E8M0},
};

}  // namespace

DType to_dtype(ONNXTensorElementDataType type) {
  for (const auto& [theirs, ours] : kRenumbered) {
    if (theirs == type) return ours;
  }
  const std::optional<DType> dtype = dtype_from_onnx(type);
  require(dtype.has_value(), "the element type {} is unknown", static_cast<int>(type));
  return *dtype;
}

ONNXTensorElementDataType to_element_type(DType dtype) {
  for (const auto& [theirs, ours] : kRenumbered) {
    if (ours == dtype) return theirs;
  }
  return static_cast<ONNXTensorElementDataType>(dtype);
}

DeclaredType type_of_value(const Value& value) {
  const DeclaredType any_tensor{Kind::Tensor, value.dtype()};
  switch (value.kind()) {
    case ValueKind::Tensor: {
      std::vector<DeclaredDim> dims;
      for (const int64_t size : value.tensor().shape()) dims.push_back({size});
      return {Kind::Tensor, value.dtype(), std::move(dims)};
    }
    case ValueKind::Sequence: {
      const bool has_maps = !value.items().empty() && !value.items()[0].is_tensor();
      return container(Kind::Sequence, DType::Undefined, has_maps ? type_of_value(value.items()[0]) : any_tensor);
    }
    case ValueKind::Map:
      return container(Kind::Map, value.map_keys().dtype(), any_tensor);
    case ValueKind::None:
      break;
  }
  return {};
}

OrtTypeInfo* make_type_info(const DeclaredType& type) {
  return new OrtTypeInfo{type.kind, {type}, {type}, {type}, {type}};
}

void add_type_info(OrtApi& api) {
  add_tensor_info(api);
  set(api.GetTypeInfo, [](const OrtValue& value, OrtTypeInfo*& out) {
    out = value.value.is_none() ? nullptr : make_type_info(type_of_value(value.value));
  });
  set(api.GetValueType, [](const OrtValue& value, ONNXType& out) { out = onnx_type(type_of_value(value.value).kind); });
  set(api.GetOnnxTypeFromTypeInfo, [](const OrtTypeInfo& info, ONNXType& out) { out = onnx_type(info.kind); });
  set_cast<Kind::Tensor, &OrtTypeInfo::tensor>(api.CastTypeInfoToTensorInfo);
  set_cast<Kind::Sequence, &OrtTypeInfo::sequence>(api.CastTypeInfoToSequenceTypeInfo);
  set_cast<Kind::Map, &OrtTypeInfo::map>(api.CastTypeInfoToMapTypeInfo);
  set_cast<Kind::Optional, &OrtTypeInfo::optional>(api.CastTypeInfoToOptionalTypeInfo);
  set_element_getter(api.GetSequenceElementType);
  set_element_getter(api.GetMapValueType);
  set_element_getter(api.GetOptionalContainedTypeInfo);
  set(api.GetMapKeyType,
      [](const OrtMapTypeInfo& info, ONNXTensorElementDataType& out) { out = to_element_type(info.type.dtype); });
  set_releases(api.ReleaseTypeInfo);
  // Only casts give these, and the type info owns them.
  api.ReleaseSequenceTypeInfo = [](OrtSequenceTypeInfo*) {};
  api.ReleaseMapTypeInfo = [](OrtMapTypeInfo*) {};
}

}  // namespace tenspeed::c
