#include <type_traits>
#include <unordered_map>

#include "ops/schema.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Constants up to this size are compared by value, and larger ones by identity.
constexpr size_t kMostComparedBytes = 256;

/// Bytes that are equal only for things that have the same value.
class Key {
 public:
  template <class T>
  requires std::is_trivially_copyable_v<T>
  void add(const T& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }
  void add(const std::string& text) { add_bytes(text.data(), text.size()); }
  void add(const DeclaredType& type) { add(&type); }
  template <class T>
  void add(const std::vector<T>& items) {
    add(items.size());
    for (const T& item : items) add(item);
  }
  void add(const Tensor& tensor) { add_array(tensor.dtype(), tensor.shape(), tensor.raw(), tensor.byte_size()); }

  void add_input(const Edge* edge) {
    const Constant* constant = edge != nullptr ? edge->constant().get() : nullptr;
    const bool by_value =
        constant != nullptr && constant->dtype() != DType::String && constant->byte_size() <= kMostComparedBytes;
    add(by_value);
    // An edge keeps its address as long as the graph, whereas that of a released constant may be used again.
    if (!by_value) return add(edge);
    add_array(constant->dtype(), constant->shape(), constant->bytes(), constant->byte_size());
  }

  std::string bytes;

 private:
  void add_bytes(const void* data, size_t size) {
    add(size);
    if (size != 0) bytes.append(static_cast<const char*>(data), size);
  }
  void add_array(DType dtype, const Shape& shape, const void* data, size_t size) {
    add(dtype);
    add_bytes(shape.data(), shape.size() * sizeof(int64_t));
    if (dtype != DType::String) return add_bytes(data, size);
    for (const std::string& text : std::span(static_cast<const std::string*>(data), size / size_of(dtype))) add(text);
  }
};

/// Shape arithmetic is known by its symbolic result, however that was computed.
std::optional<std::string> key_by_result(const Node& node) {
  const Edge* output = node.outputs().size() == 1 ? node.output() : nullptr;
  if (!rank_of(output) || !output->type.contents) return std::nullopt;
  Key key;
  key.add('=');
  key.add(output->type.dtype);
  key.add(output->type.dims->size());
  for (const Dim& element : *output->type.contents) {
    if (element.is_unknown()) return std::nullopt;
    key.add(element);
  }
  return std::move(key.bytes);
}

std::string key_by_calculation(const Node& node) {
  const Operation& op = node.operation;
  Key key;
  key.add('(');
  key.add(op.domain);
  key.add(op.type);
  key.add(op.opset);
  key.add(op.attributes.size());
  for (const auto& [name, value] : op.attributes) {
    key.add(name);
    key.add(value.index());
    std::visit([&](const auto& held) { key.add(held); }, value);
  }
  key.add(node.inputs().size());
  for (const Edge* input : node.inputs()) key.add_input(input);
  for (const Edge* output : node.outputs()) key.add(output != nullptr);
  return std::move(key.bytes);
}

class DuplicateMerger {
 public:
  std::optional<Patch> operator()(const Node& root) {
    const Schema* schema = find_schema(root.operation);
    if (schema == nullptr || schema->random || !root.subgraphs.empty()) return std::nullopt;
    const Node* earlier = remember(key_by_calculation(root), root);
    if (earlier == nullptr) {
      if (std::optional<std::string> key = key_by_result(root)) earlier = remember(std::move(*key), root);
    }
    if (earlier == nullptr) return std::nullopt;
    return Patch::forward({earlier->outputs().begin(), earlier->outputs().end()});
  }

 private:
  /// Returns another node with that key, if there still is one.
  const Node* remember(std::string key, const Node& node) {
    const Node*& seen = seen_[std::move(key)];
    if (seen == nullptr || seen->removed()) seen = &node;
    return seen != &node ? seen : nullptr;
  }

  std::unordered_map<std::string, const Node*> seen_;
};

}  // namespace

/// A node that computes what an earlier one did is that node.
Rewrite merge_duplicates() { return DuplicateMerger(); }

}  // namespace tenspeed::passes
