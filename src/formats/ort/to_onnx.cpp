#include "formats/ort/to_onnx.h"

#include <cstring>
#include <unordered_map>

#include "core/check.h"
#include "formats/onnx/encode.h"
#include "formats/onnx/field_numbers.h"
#include "formats/ort/tables.h"

namespace tenspeed::ort {
namespace {

using onnx::put;

/// What each version changed lies in parts that are not read: the hashes and type constraints of kernels.
constexpr std::string_view kVersions[] = {"1", "2", "3", "4", "5", "6"};
/// For a model that gives itself none.
constexpr int64_t kNoVersion = INT64_MAX;
constexpr size_t kMostCopiedBytes = 4096;

template <class T>
std::string_view bytes_of(const flatbuffers::Vector<T>* items) {
  return items != nullptr ? std::string_view(reinterpret_cast<const char*>(items->Data()), items->size() * sizeof(T))
                          : "";
}

std::string_view text(const Table& table, int field) { return bytes_of(find<flatbuffers::String>(table, field)); }

template <class T = Table, class Visit>
void each(const Table& table, int field, Visit visit) {
  const auto* items = find<List<T>>(table, field);
  for (uint32_t i = 0; items != nullptr && i < items->size(); ++i) visit(*items->Get(i));
}

void put_strings(std::string& message, uint32_t number, const Table& table, int field) {
  each<flatbuffers::String>(table, field, [&](const auto& string) { put(message, number, bytes_of(&string)); });
}

/// They may be misaligned.
template <class T>
void put_integers(std::string& message, uint32_t number, std::string_view bytes) {
  for (T value = 0; bytes.size() >= sizeof(T); bytes.remove_prefix(sizeof(T))) {
    std::memcpy(&value, bytes.data(), sizeof(T));
    put(message, number, int64_t{value});
  }
}

void put_int64s(std::string& message, uint32_t number, const Table& table, int field) {
  put_integers<int64_t>(message, number, bytes_of(find<flatbuffers::Vector<int64_t>>(table, field)));
}

/// Appends the message for the table in that field, if there is one.
template <class Encode>
void put_table(std::string& message, uint32_t number, const Table& table, int field, Encode encode) {
  if (const auto* inner = find<Table>(table, field)) put(message, number, encode(*inner));
}

std::string encode_shape(const Table& shape) {
  std::string message;
  each(shape, shape_field::kDims, [&](const Table& dim) {
    std::string inner;
    put(inner, onnx::dim_field::kDenotation, text(dim, dim_field::kDenotation));
    if (const auto* extent = find<Table>(dim, dim_field::kExtent)) {
      const auto kind = number<uint8_t>(*extent, extent_field::kKind);
      if (kind == kSizedExtent) put(inner, onnx::dim_field::kSize, number<int64_t>(*extent, extent_field::kSize));
      if (kind == kNamedExtent) put(inner, onnx::dim_field::kName, text(*extent, extent_field::kName));
    }
    put(message, onnx::shape_field::kDim, inner);
  });
  return message;
}

std::string encode_type(const Table& type) {
  const auto kind = number<uint8_t>(type, type_field::kKind);
  if (kind < kTensorType || kind > kMapType) {
    fail(ErrorCode::NotImplemented, "expected a tensor, sequence or map, got the unknown kind {}", int{kind});
  }
  const auto* details = find<Table>(type, type_field::kDetails);
  std::string message;
  std::string inner;
  if (details == nullptr) return message;
  if (kind == kTensorType) {
    put(inner, onnx::tensor_type_field::kElementType, number<int32_t>(*details, tensor_type_field::kElementType));
    put_table(inner, onnx::tensor_type_field::kShape, *details, tensor_type_field::kShape, encode_shape);
    put(message, onnx::type_field::kTensor, inner);
  } else if (kind == kSequenceType) {
    put_table(inner, onnx::container_type_field::kElement, *details, sequence_type_field::kElement, encode_type);
    put(message, onnx::type_field::kSequence, inner);
  } else {
    put(inner, onnx::map_type_field::kKey, number<int32_t>(*details, map_type_field::kKey));
    put_table(inner, onnx::map_type_field::kValue, *details, map_type_field::kValue, encode_type);
    put(message, onnx::type_field::kMap, inner);
  }
  return message;
}

/// A name that is listed again gets no type, so that the result stays in proportion to the file.
void put_ports(std::string& message, uint32_t number, const Table& graph, int field) {
  std::unordered_map<std::string_view, const Table*> values;
  each(graph, graph_field::kValues, [&](const Table& value) { values[text(value, value_field::kName)] = &value; });
  each<flatbuffers::String>(graph, field, [&](const auto& name) {
    std::string port;
    put(port, onnx::value_info_field::kName, bytes_of(&name));
    if (const auto value = values.extract(bytes_of(&name))) {
      put_table(port, onnx::value_info_field::kType, *value.mapped(), value_field::kType, encode_type);
    }
    put(message, number, port);
  });
}

std::string_view raw_of(const Table& tensor) {
  return bytes_of(find<flatbuffers::Vector<uint8_t>>(tensor, tensor_field::kRaw));
}

/// ONNX Runtime narrows the indices of a sparse tensor, which ONNX has as int64.
std::string encode_indices(const Table& tensor) {
  std::string message;
  put_int64s(message, onnx::tensor_field::kDims, tensor, tensor_field::kDims);
  put(message, onnx::tensor_field::kElementType, static_cast<int64_t>(DType::Int64));
  const auto is = [&](DType dtype) { return number<int32_t>(tensor, tensor_field::kElementType) == int32_t(dtype); };
  if (is(DType::Int8)) put_integers<int8_t>(message, onnx::tensor_field::kInt64s, raw_of(tensor));
  if (is(DType::Int16)) put_integers<int16_t>(message, onnx::tensor_field::kInt64s, raw_of(tensor));
  if (is(DType::Int32)) put_integers<int32_t>(message, onnx::tensor_field::kInt64s, raw_of(tensor));
  if (is(DType::Int64)) put(message, onnx::tensor_field::kRaw, raw_of(tensor));
  return message;
}

/// The parts that can hold tensors, whose place in the file counts.
class Encoder {
 public:
  explicit Encoder(const char* start) : start_(start) {}

  std::string graph(const Table& table) const {
    using namespace onnx::graph_field;
    std::string message;
    each(table, graph_field::kNodes, [&](const Table& item) { put(message, kNode, node(item)); });
    each(table, graph_field::kInitializers, [&](const Table& item) { put(message, kInitializer, tensor(item)); });
    each(table, graph_field::kSparseInitializers,
         [&](const Table& item) { put(message, kSparseInitializer, sparse(item)); });
    put_ports(message, kInput, table, graph_field::kInputs);
    put_ports(message, kOutput, table, graph_field::kOutputs);
    return message;
  }

 private:
  std::string node(const Table& table) const {
    std::string message;
    put(message, onnx::node_field::kName, text(table, node_field::kName));
    put(message, onnx::node_field::kDomain, text(table, node_field::kDomain));
    put(message, onnx::node_field::kType, text(table, node_field::kType));
    put_strings(message, onnx::node_field::kInput, table, node_field::kInputs);
    put_strings(message, onnx::node_field::kOutput, table, node_field::kOutputs);
    each(table, node_field::kAttributes,
         [&](const Table& item) { put(message, onnx::node_field::kAttribute, attribute(item)); });
    return message;
  }

  /// The kind says which of the values counts.
  std::string attribute(const Table& table) const {
    using namespace onnx::attribute_field;
    std::string message;
    put(message, kName, text(table, attribute_field::kName));
    put(message, kKind, number<int32_t>(table, attribute_field::kKind));
    protozero::pbf_writer(message).add_float(kFloat, number<float>(table, attribute_field::kFloat));
    put(message, kInt, number<int64_t>(table, attribute_field::kInt));
    put(message, kString, text(table, attribute_field::kString));
    put(message, kFloats, bytes_of(find<flatbuffers::Vector<float>>(table, attribute_field::kFloats)));
    put_int64s(message, kInts, table, attribute_field::kInts);
    put_strings(message, kStrings, table, attribute_field::kStrings);
    put_table(message, kTensor, table, attribute_field::kTensor, [&](const Table& item) { return tensor(item); });
    put_table(message, kGraph, table, attribute_field::kGraph, [&](const Table& item) { return graph(item); });
    return message;
  }

  std::string tensor(const Table& table) const {
    using namespace onnx::tensor_field;
    std::string message;
    put(message, kName, text(table, tensor_field::kName));
    put(message, kElementType, number<int32_t>(table, tensor_field::kElementType));
    put_int64s(message, kDims, table, tensor_field::kDims);
    put_strings(message, kStrings, table, tensor_field::kStrings);
    const std::string_view raw = raw_of(table);
    if (raw.size() <= kMostCopiedBytes) {
      put(message, kRaw, raw);
    } else {
      onnx::put_external(message, kOwnBytes, raw.data() - start_, raw.size());
    }
    return message;
  }

  std::string sparse(const Table& table) const {
    std::string message;
    put_table(message, onnx::sparse_field::kValues, table, sparse_field::kValues,
              [&](const Table& item) { return tensor(item); });
    put_table(message, onnx::sparse_field::kIndices, table, sparse_field::kIndices, encode_indices);
    put_int64s(message, onnx::sparse_field::kDims, table, sparse_field::kDims);
    return message;
  }

  const char* start_;
};

}  // namespace

bool is_ort_file(std::string_view bytes) {
  // ONNX has its producer's name in the same place, after this tag.
  constexpr char kProducerTag = 0x12;
  return bytes.size() >= 8 && bytes.substr(4, 4) == kIdentifier && bytes[2] != kProducerTag;
}

std::string to_onnx(std::string_view bytes) {
  const Table& root = verified_root(bytes);
  const std::string_view version = text(root, file_field::kVersion);
  if (std::ranges::find(kVersions, version) == std::end(kVersions)) {
    fail(ErrorCode::NotImplemented, "expected an .ort file of version 1 to 6, got version '{}'", version);
  }
  const auto* model = find<Table>(root, file_field::kModel);
  const auto* graph = model != nullptr ? find<Table>(*model, model_field::kGraph) : nullptr;
  if (graph == nullptr) fail(ErrorCode::InvalidProtobuf, "expected an .ort file with a graph, got none");

  using namespace onnx::model_field;
  std::string message;
  put(message, kIrVersion, number<int64_t>(*model, model_field::kIrVersion));
  const auto own_version = number<int64_t>(*model, model_field::kVersion);
  if (own_version != kNoVersion) put(message, kVersion, own_version);
  put(message, kProducerName, text(*model, model_field::kProducerName));
  put(message, kProducerVersion, text(*model, model_field::kProducerVersion));
  put(message, kDomain, text(*model, model_field::kDomain));
  put(message, kDoc, text(*model, model_field::kDoc));
  each(*model, model_field::kOpsets, [&](const Table& opset) {
    put(message, kOpset,
        onnx::encode_opset(text(opset, opset_field::kDomain), number<int64_t>(opset, opset_field::kVersion)));
  });
  each(*model, model_field::kMetadata, [&](const Table& entry) {
    put(message, kMetadata, onnx::encode_entry(text(entry, entry_field::kKey), text(entry, entry_field::kValue)));
  });
  std::string main_graph = Encoder(bytes.data()).graph(*graph);
  put(main_graph, onnx::graph_field::kDoc, text(*model, model_field::kGraphDoc));
  put(message, kGraph, main_graph);
  return message;
}

}  // namespace tenspeed::ort
