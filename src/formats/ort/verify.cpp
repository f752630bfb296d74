#include "core/check.h"
#include "formats/onnx/read_limits.h"
#include "formats/ort/tables.h"

namespace tenspeed::ort {
namespace {

/// A subgraph lies three tables below its parent, and a type two below its container.
constexpr uint32_t kMostNestedTables = 3 * onnx::kMostNestedGraphs + 2 * onnx::kMostNestedTypes + 16;
/// Any number of fields may point to one object, so a small file could stand for a huge model. Writers share only
/// names.
constexpr uint64_t kMostExpansion = 32;

class Checker {
 public:
  explicit Checker(std::string_view bytes)
      : start_(reinterpret_cast<const uint8_t*>(bytes.data())),
        verifier_(start_, bytes.size(), kMostNestedTables, UINT32_MAX),
        allowance_(kMostExpansion * bytes.size()) {}

  const Table& root() {
    const flatbuffers::uoffset_t offset = verifier_.VerifyOffset(0);
    expect(offset != 0);
    const auto& root = *reinterpret_cast<const Table*>(start_ + offset);
    enter(root, &Checker::file);
    return root;
  }

 private:
  using Check = void (Checker::*)(const Table&);

  static void expect(bool is_sound) {
    if (!is_sound) fail(ErrorCode::InvalidProtobuf, "the .ort file is cut off or damaged: it fails verification");
  }

  void charge(uint64_t bytes) {
    if (bytes > allowance_) {
      fail(ErrorCode::InvalidProtobuf, "an .ort file may stand for {} times its size, got more", kMostExpansion);
    }
    allowance_ -= bytes;
  }

  void enter(const Table& table, Check check) {
    expect(table.VerifyTableStart(verifier_));
    charge(sizeof(flatbuffers::uoffset_t));
    (this->*check)(table);
    verifier_.EndTable();
  }

  template <class T>
  void scalars(const Table& table, std::initializer_list<int> fields) {
    for (const int field : fields) expect(table.VerifyField<T>(verifier_, place(field), sizeof(T)));
  }

  template <class T>
  const T* follow(const Table& table, int field) {
    expect(table.VerifyOffset(verifier_, place(field)));
    return find<T>(table, field);
  }

  void string(const flatbuffers::String* text) {
    expect(verifier_.VerifyString(text));
    if (text != nullptr) charge(text->size());
  }

  void strings(const Table& table, std::initializer_list<int> fields) {
    for (const int field : fields) string(follow<flatbuffers::String>(table, field));
  }

  template <class T>
  const flatbuffers::Vector<T>* vector(const Table& table, int field) {
    const auto* items = follow<flatbuffers::Vector<T>>(table, field);
    expect(verifier_.VerifyVector(items));
    if (items != nullptr) charge(items->size() * sizeof(T));
    return items;
  }

  void string_list(const Table& table, int field) {
    const auto* items = vector<flatbuffers::Offset<flatbuffers::String>>(table, field);
    for (uint32_t i = 0; items != nullptr && i < items->size(); ++i) string(items->Get(i));
  }

  void child(const Table& table, int field, Check check) {
    if (const auto* inner = follow<Table>(table, field)) enter(*inner, check);
  }

  void children(const Table& table, int field, Check check) {
    const auto* items = vector<flatbuffers::Offset<Table>>(table, field);
    for (uint32_t i = 0; items != nullptr && i < items->size(); ++i) enter(*items->Get(i), check);
  }

  void file(const Table& table) {
    strings(table, {file_field::kVersion});
    child(table, file_field::kModel, &Checker::model);
  }

  void model(const Table& table) {
    using namespace model_field;
    scalars<int64_t>(table, {kIrVersion, kVersion});
    strings(table, {kProducerName, kProducerVersion, kDomain, kDoc, kGraphDoc});
    children(table, kOpsets, &Checker::opset);
    children(table, kMetadata, &Checker::entry);
    child(table, kGraph, &Checker::graph);
  }

  void opset(const Table& table) {
    strings(table, {opset_field::kDomain});
    scalars<int64_t>(table, {opset_field::kVersion});
  }

  void entry(const Table& table) { strings(table, {entry_field::kKey, entry_field::kValue}); }

  void graph(const Table& table) {
    using namespace graph_field;
    children(table, kInitializers, &Checker::tensor);
    children(table, kSparseInitializers, &Checker::sparse);
    children(table, kValues, &Checker::value);
    children(table, kNodes, &Checker::node);
    string_list(table, kInputs);
    string_list(table, kOutputs);
  }

  void node(const Table& table) {
    using namespace node_field;
    strings(table, {kName, kDomain, kType});
    string_list(table, kInputs);
    string_list(table, kOutputs);
    children(table, kAttributes, &Checker::attribute);
  }

  void attribute(const Table& table) {
    using namespace attribute_field;
    strings(table, {kName, kString});
    scalars<int32_t>(table, {kKind, kFloat});
    scalars<int64_t>(table, {kInt});
    child(table, kTensor, &Checker::tensor);
    child(table, kGraph, &Checker::graph);
    vector<float>(table, kFloats);
    vector<int64_t>(table, kInts);
    string_list(table, kStrings);
  }

  void tensor(const Table& table) {
    using namespace tensor_field;
    strings(table, {kName});
    scalars<int32_t>(table, {kElementType});
    vector<int64_t>(table, kDims);
    vector<uint8_t>(table, kRaw);
    string_list(table, kStrings);
  }

  void sparse(const Table& table) {
    child(table, sparse_field::kValues, &Checker::tensor);
    child(table, sparse_field::kIndices, &Checker::tensor);
    vector<int64_t>(table, sparse_field::kDims);
  }

  void value(const Table& table) {
    strings(table, {value_field::kName});
    child(table, value_field::kType, &Checker::type);
  }

  void type(const Table& table) {
    scalars<uint8_t>(table, {type_field::kKind});
    const auto kind = number<uint8_t>(table, type_field::kKind);
    if (kind == kTensorType) child(table, type_field::kDetails, &Checker::tensor_type);
    if (kind == kSequenceType) child(table, type_field::kDetails, &Checker::sequence_type);
    if (kind == kMapType) child(table, type_field::kDetails, &Checker::map_type);
  }

  void tensor_type(const Table& table) {
    scalars<int32_t>(table, {tensor_type_field::kElementType});
    child(table, tensor_type_field::kShape, &Checker::shape);
  }

  void sequence_type(const Table& table) { child(table, sequence_type_field::kElement, &Checker::type); }

  void map_type(const Table& table) {
    scalars<int32_t>(table, {map_type_field::kKey});
    child(table, map_type_field::kValue, &Checker::type);
  }

  void shape(const Table& table) { children(table, shape_field::kDims, &Checker::dim); }

  void dim(const Table& table) {
    child(table, dim_field::kExtent, &Checker::extent);
    strings(table, {dim_field::kDenotation});
  }

  void extent(const Table& table) {
    scalars<uint8_t>(table, {extent_field::kKind});
    scalars<int64_t>(table, {extent_field::kSize});
    strings(table, {extent_field::kName});
  }

  const uint8_t* start_;
  flatbuffers::Verifier verifier_;
  uint64_t allowance_;
};

}  // namespace

const Table& verified_root(std::string_view bytes) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) {
    fail(ErrorCode::InvalidProtobuf, "an .ort file must be under 2 GiB, got {} bytes", bytes.size());
  }
  return Checker(bytes).root();
}

}  // namespace tenspeed::ort
