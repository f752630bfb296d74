#include <set>

#include "core/check.h"
#include "core/output_file.h"
#include "formats/onnx/encode.h"
#include "formats/onnx/read_attribute.h"
#include "formats/onnx/read_type.h"
#include "formats/onnx/write_graph.h"
#include "formats/ort.h"
#include "formats/ort/tables.h"

namespace tenspeed::ort {
namespace {

/// From version 5 on, a file must hold the type constraints of its operators as ONNX Runtime names them. For this one,
/// it looks them up itself.
constexpr std::string_view kVersion = "4";
/// Leaves room for what comes between two checks.
constexpr uint64_t kMostBytes = FLATBUFFERS_MAX_BUFFER_SIZE - (1 << 20);

using Object = flatbuffers::Offset<void>;

struct Member {
  int field;
  std::variant<Object, uint8_t, int32_t, int64_t, float> value;
};

/// It takes the graph from the ONNX writer, which has named every value.
class Writer {
 public:
  explicit Writer(const Model& model) : metadata_(model.metadata), encoded_(onnx::encode_graph(model)) {
    if (encoded_.functions.empty()) return;
    fail(ErrorCode::NotImplemented, "an .ort file has one opset a domain, but the model's functions have their own");
  }

  std::string_view finish() {
    using namespace model_field;
    const auto opset = [&](const auto& pair) {
      return table({{opset_field::kDomain, text(pair.first)}, {opset_field::kVersion, pair.second}});
    };
    const auto entry = [&](const auto& pair) {
      return table({{entry_field::kKey, text(pair.first)}, {entry_field::kValue, text(pair.second)}});
    };
    const Object model = table({{kIrVersion, onnx::ir_version(metadata_, encoded_)},
                                {kOpsets, list(encoded_.opsets, opset)},
                                {kProducerName, text(metadata_.producer_name)},
                                {kProducerVersion, text(metadata_.producer_version)},
                                {kDomain, text(metadata_.domain)},
                                {model_field::kVersion, metadata_.version},
                                {kDoc, text(metadata_.description)},
                                {kGraph, graph(onnx::parse_graph(encoded_.message), encoded_.initializers)},
                                {kGraphDoc, text(metadata_.graph_description)},
                                {kMetadata, list(metadata_.custom, entry)}});
    builder_.Finish(table({{file_field::kVersion, text(ort::kVersion)}, {file_field::kModel, model}}), kIdentifier);
    return {reinterpret_cast<const char*>(builder_.GetBufferPointer()), builder_.GetSize()};
  }

 private:
  void reserve(uint64_t bytes) const {
    if (builder_.GetSize() + bytes > kMostBytes) fail(ErrorCode::Fail, "an .ort file must be under 2 GiB, got more");
  }

  Object table(std::initializer_list<Member> members) {
    reserve(0);
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (const Member& member : members) {
      const auto add = [&]<class T>(T value) {
        if constexpr (std::is_same_v<T, Object>) {
          builder_.AddOffset(place(member.field), value);
        } else {
          builder_.AddElement(place(member.field), value);
        }
      };
      std::visit(add, member.value);
    }
    return builder_.EndTable(start);
  }

  Object text(std::string_view string) {
    reserve(string.size());
    return builder_.CreateSharedString(string.empty() ? "" : string.data(), string.size()).Union();
  }

  template <class T>
  Object numbers(std::span<const T> items) {
    reserve(items.size_bytes());
    return builder_.CreateVector(items.data(), items.size()).Union();
  }

  template <class Items, class Make>
  Object list(const Items& items, Make make) {
    std::vector<Object> objects;
    for (const auto& item : items) objects.push_back(make(item));
    reserve(objects.size() * sizeof(Object));
    return builder_.CreateVector(objects).Union();
  }

  template <class Items>
  Object texts(const Items& items) {
    return list(items, [&](std::string_view item) { return text(item); });
  }

  Object dim(const DeclaredDim& declared) {
    using namespace extent_field;
    Object extent;
    if (!declared.name.empty()) extent = table({{kKind, uint8_t{kNamedExtent}}, {kName, text(declared.name)}});
    if (declared.size) extent = table({{kKind, uint8_t{kSizedExtent}}, {kSize, *declared.size}});
    return table({{dim_field::kExtent, extent}});
  }

  Object type(const DeclaredType& declared) {
    using Kind = DeclaredType::Kind;
    const auto wrap = [&](uint8_t kind, Object details) {
      return table({{type_field::kKind, kind}, {type_field::kDetails, details}});
    };
    const auto dtype = static_cast<int32_t>(declared.dtype);
    if (declared.kind == Kind::Sequence) {
      return wrap(kSequenceType, table({{sequence_type_field::kElement, type(*declared.element)}}));
    }
    if (declared.kind == Kind::Map) {
      return wrap(kMapType, table({{map_type_field::kKey, dtype}, {map_type_field::kValue, type(*declared.element)}}));
    }
    if (declared.kind != Kind::Tensor || declared.dtype == DType::Undefined) {
      fail(ErrorCode::NotImplemented, "an .ort file needs a known tensor type, or a declared sequence or map, got {}",
           declared.kind == Kind::Optional ? "an optional" : "neither");
    }
    Object shape;
    if (declared.shape) {
      shape = table({{shape_field::kDims, list(*declared.shape, [&](const DeclaredDim& item) { return dim(item); })}});
    }
    return wrap(kTensorType, table({{tensor_type_field::kElementType, dtype}, {tensor_type_field::kShape, shape}}));
  }

  Object value(std::string_view name) try {
    if (name.empty()) return table({{value_field::kName, text(name)}});
    const auto port = ports_.find(name);
    const DeclaredType known = port != ports_.end()
                                   ? onnx::read_type(port->second)
                                   : DeclaredType{DeclaredType::Kind::Tensor, encoded_.dtypes.at(std::string(name))};
    return table({{value_field::kName, text(name)}, {value_field::kType, type(known)}});
  } catch (...) {
    rethrow_at(format("value '{}'", name));
  }

  Object tensor(std::string_view name, const Constant& constant) {
    using namespace tensor_field;
    Member elements{kStrings};
    if (constant.dtype() == DType::String) {
      elements.value = texts(constant.tensor().span<std::string>());
    } else {
      std::string buffer;
      const std::string_view raw = onnx::raw_elements(constant, buffer);
      // ONNX Runtime can be told to use the weights where they lie.
      builder_.ForceVectorAlignment(raw.size(), 1, 16);
      elements = {kRaw, numbers<uint8_t>({reinterpret_cast<const uint8_t*>(raw.data()), raw.size()})};
      constant.done_reading();
    }
    return table({{kName, text(name)},
                  {kDims, numbers<int64_t>(constant.shape())},
                  {kElementType, static_cast<int32_t>(constant.dtype())},
                  elements});
  }

  Member attribute_value(const onnx::AttributeProto& proto) {
    using namespace attribute_field;
    if (proto.graph) return {kGraph, graph(*proto.graph, {})};
    const Attribute held = onnx::read_attribute(proto, tensors_);
    if (const auto* real = std::get_if<float>(&held)) return {kFloat, *real};
    if (const auto* integer = std::get_if<int64_t>(&held)) return {kInt, *integer};
    if (const auto* string = std::get_if<std::string>(&held)) return {kString, text(*string)};
    if (const auto* array = std::get_if<Tensor>(&held)) return {kTensor, tensor("", Constant(*array))};
    if (const auto* reals = std::get_if<std::vector<float>>(&held)) return {kFloats, numbers<float>(*reals)};
    if (const auto* integers = std::get_if<std::vector<int64_t>>(&held)) return {kInts, numbers<int64_t>(*integers)};
    if (const auto* strings = std::get_if<std::vector<std::string>>(&held)) return {kStrings, texts(*strings)};
    fail(ErrorCode::NotImplemented, "an .ort file cannot hold the attribute '{}', which is a type", proto.name);
  }

  Object node(const onnx::NodeProto& proto, int32_t index) {
    using namespace node_field;
    std::set<std::string_view> captures;
    const Object attributes = list(proto.attributes, [&](const onnx::AttributeProto& attribute) {
      if (attribute.graph) captures.insert(attribute.graph->outer_names.begin(), attribute.graph->outer_names.end());
      return table({{attribute_field::kName, text(attribute.name)},
                    {attribute_field::kKind, static_cast<int32_t>(attribute.kind)},
                    attribute_value(attribute)});
    });
    return table({{kName, text(proto.name)},
                  {kDomain, text(proto.domain)},
                  {kOpset, static_cast<int32_t>(encoded_.opsets.at(std::string(proto.domain)))},
                  {kIndex, index},
                  {kType, text(proto.type)},
                  {kInputs, texts(proto.inputs)},
                  {kOutputs, texts(proto.outputs)},
                  {kAttributes, attributes},
                  {kInputCounts, numbers<int32_t>(std::vector<int32_t>(proto.inputs.size(), 1))},
                  {kCaptures, texts(captures)}});
  }

  Object graph(const onnx::GraphProto& proto, std::span<const onnx::Initializer> initializers) {
    using namespace graph_field;
    const auto port = [&](const onnx::PortProto& item) {
      if (!item.type.empty()) ports_.emplace(item.name, item.type);
      return text(item.name);
    };
    // The empty name stands for an omitted value.
    std::set<std::string_view> names(proto.outer_names.begin(), proto.outer_names.end());
    names.insert("");
    for (const auto& [name, slot] : proto.slots) names.insert(name);
    int32_t count = 0;
    return table({{kInputs, list(proto.inputs, port)},
                  {kOutputs, list(proto.outputs, port)},
                  {kValues, list(names, [&](std::string_view name) { return value(name); })},
                  {kNodes, list(proto.nodes, [&](const onnx::NodeProto& item) { return node(item, count++); })},
                  {kNodeCount, count},
                  {kInitializers, list(initializers, [&](const onnx::Initializer& item) {
                     return tensor(item.name, *item.constant);
                   })}});
  }

  const ModelMetadata& metadata_;
  const onnx::EncodedGraph encoded_;
  std::map<std::string_view, std::string_view> ports_;  // the declared types, by name
  onnx::TensorReader tensors_{nullptr, {}};
  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace
}  // namespace tenspeed::ort

namespace tenspeed {

void write_ort(const Model& model, const std::string& path) {
  OutputFile file(path);
  file.write(ort::Writer(model).finish());
  file.commit();
}

}  // namespace tenspeed
