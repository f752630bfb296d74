#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <utility>

namespace tenspeed::onnx {

/// Goes through the fields of a protobuf message. Malformed bytes, and a field that is read as another type than it
/// has, throw InvalidProtobuf.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Moves to the next field, if there is one.
  bool next();
  uint32_t number() const { return number_; }

  int64_t integer() const;
  /// Of a string or a message.
  std::string_view bytes() const;
  /// The bytes of one or, if the field is packed, any number of fixed-size values.
  std::string_view fixed(size_t width) const;

  /// For a repeated field, which may be packed.
  template <class Visit>
  void each_integer(Visit visit) const {
    if (type_ != protozero::pbf_wire_type::length_delimited) return visit(integer());
    for (std::string_view rest = bytes_; !rest.empty();) visit(take_varint(rest));
  }

 private:
  static int64_t take_varint(std::string_view& bytes);
  void expect(protozero::pbf_wire_type type) const;

  protozero::pbf_reader reader_;
  uint32_t number_ = 0;  // a debug build of the reader forgets it once the field is read
  protozero::pbf_wire_type type_ = protozero::pbf_wire_type::unknown;
  int64_t integer_ = 0;
  std::string_view bytes_;
};

/// The last string or message field of that number; empty if there is none.
std::string_view find_bytes(std::string_view message, uint32_t number);

/// The key and value of a StringStringEntryProto.
std::pair<std::string_view, std::string_view> read_entry(std::string_view message);

}  // namespace tenspeed::onnx
