#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/field_numbers.h"

namespace tenspeed::fuzz {

/// What a field holds: one of protobuf's wire types, or a message of ONNX that is taken apart.
enum class Kind : uint8_t { Integer, Float, Bytes, Model, Opset, Function, Graph, Port, Node, Attribute, Tensor };

/// A protobuf field as a tree that can be edited.
struct Field {
  uint32_t number = 0;
  Kind kind = Kind::Integer;
  int64_t integer = 0;  ///< or the bits of a float
  std::string bytes;
  std::vector<Field> fields;

  static Field of(uint32_t number, int64_t value) { return {number, Kind::Integer, value}; }
  static Field of(uint32_t number, std::string text) { return {number, Kind::Bytes, 0, std::move(text)}; }

  /// The first field of that number, which is added if there is none.
  Field& at(uint32_t child, Kind child_kind);
  std::string& text(uint32_t child) { return at(child, Kind::Bytes).bytes; }
  int64_t& value(uint32_t child) { return at(child, Kind::Integer).integer; }
  std::vector<Field*> all(uint32_t child);
  /// At any depth.
  std::vector<Field*> all(Kind wanted);
  void erase(uint32_t child);
  void erase(const Field* child) { fields.erase(fields.begin() + (child - fields.data())); }
};

/// Throws if the bytes are not protobuf.
Field parse_model(std::string_view bytes);
std::string serialize(const Field& message);

}  // namespace tenspeed::fuzz
