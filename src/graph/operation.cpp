#include "graph/operation.h"

#include "core/check.h"

namespace tenspeed {
namespace {

constexpr std::string_view kTypeNames[] = {"an int",         "a float",          "a string",          "a tensor",
                                           "a list of ints", "a list of floats", "a list of strings", "a type"};

template <class T>
const T* find_as(const Operation& operation, std::string_view name) {
  const Attribute* attribute = operation.find(name);
  if (attribute == nullptr) return nullptr;
  if (const T* value = std::get_if<T>(attribute)) return value;
  fail(ErrorCode::InvalidGraph, "attribute '{}' must be {}, got {}", name, kTypeNames[Attribute(T{}).index()],
       kTypeNames[attribute->index()]);
}

template <class T>
const T& required(const Operation& operation, std::string_view name) {
  if (const T* value = find_as<T>(operation, name)) return *value;
  fail(ErrorCode::InvalidGraph, "attribute '{}' is missing", name);
}

template <class T>
std::span<const T> list(const Operation& operation, std::string_view name) {
  const auto* values = find_as<std::vector<T>>(operation, name);
  return values != nullptr ? std::span<const T>(*values) : std::span<const T>();
}

}  // namespace

const Attribute* Operation::find(std::string_view name) const {
  for (const auto& [key, value] : attributes) {
    if (key == name) return &value;
  }
  return nullptr;
}

void Operation::set(std::string_view name, Attribute value) {
  std::erase_if(attributes, [&](const auto& attribute) { return attribute.first == name; });
  attributes.emplace_back(name, std::move(value));
}

int64_t Operation::get_int(std::string_view name) const { return required<int64_t>(*this, name); }
float Operation::get_float(std::string_view name) const { return required<float>(*this, name); }
std::string_view Operation::get_string(std::string_view name) const { return required<std::string>(*this, name); }
const Tensor& Operation::get_tensor(std::string_view name) const { return required<Tensor>(*this, name); }

int64_t Operation::get_int(std::string_view name, int64_t fallback) const {
  const auto* value = find_as<int64_t>(*this, name);
  return value != nullptr ? *value : fallback;
}

float Operation::get_float(std::string_view name, float fallback) const {
  const auto* value = find_as<float>(*this, name);
  return value != nullptr ? *value : fallback;
}

std::string_view Operation::get_string(std::string_view name, std::string_view fallback) const {
  const auto* value = find_as<std::string>(*this, name);
  return value != nullptr ? std::string_view(*value) : fallback;
}

DType Operation::get_dtype(std::string_view name) const {
  const int64_t number = get_int(name);
  if (const auto dtype = dtype_from_onnx(number)) return *dtype;
  fail(ErrorCode::NotImplemented, "attribute '{}' names the unknown element type {}", name, number);
}

std::span<const int64_t> Operation::get_ints(std::string_view name) const { return list<int64_t>(*this, name); }
std::span<const float> Operation::get_floats(std::string_view name) const { return list<float>(*this, name); }
std::span<const std::string> Operation::get_strings(std::string_view name) const {
  return list<std::string>(*this, name);
}

std::string to_string(const Operation& operation) {
  return operation.domain.empty() ? operation.type : operation.domain + "." + operation.type;
}

}  // namespace tenspeed
