#include "formats/onnx/fields.h"

#include "core/check.h"
#include "formats/onnx/field_numbers.h"

namespace tenspeed::onnx {
namespace {

using WireType = protozero::pbf_wire_type;

[[noreturn]] void fail_to_parse() {
  try {
    throw;
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorCode::InvalidProtobuf, "the model is cut off or damaged: it ends in the middle of a field");
  } catch (const protozero::exception& error) {
    fail(ErrorCode::InvalidProtobuf, "expected an ONNX model, got bytes that are not protobuf ({})", error.what());
  }
}

}  // namespace

bool Fields::next() try {
  if (!reader_.next()) return false;
  number_ = reader_.tag();
  type_ = reader_.wire_type();
  if (type_ == WireType::varint) {
    integer_ = reader_.get_int64();
    return true;
  }
  std::string_view rest(reader_.data().data(), reader_.length());
  uint64_t length = type_ == WireType::fixed32 ? 4 : 8;
  if (type_ == WireType::length_delimited) length = static_cast<uint64_t>(take_varint(rest));
  if (length > rest.size()) {
    fail(ErrorCode::InvalidProtobuf, "the model is cut off or damaged: expected {} more bytes, got {}", length,
         rest.size());
  }
  if (length > UINT32_MAX) fail(ErrorCode::InvalidProtobuf, "a field of {} bytes is beyond protobuf's limit", length);
  bytes_ = rest.substr(0, length);
  reader_.skip();
  return true;
} catch (const protozero::exception&) {
  fail_to_parse();
}

int64_t Fields::take_varint(std::string_view& bytes) try {
  const char* next = bytes.data();
  const uint64_t value = protozero::decode_varint(&next, next + bytes.size());
  bytes.remove_prefix(static_cast<size_t>(next - bytes.data()));
  return static_cast<int64_t>(value);
} catch (const protozero::exception&) {
  fail_to_parse();
}

void Fields::expect(WireType type) const {
  if (type_ == type) return;
  fail(ErrorCode::InvalidProtobuf, "not an ONNX model, or a damaged one: field {} must have wire type {}, got {}",
       number(), static_cast<int>(type), static_cast<int>(type_));
}

int64_t Fields::integer() const {
  expect(WireType::varint);
  return integer_;
}

std::string_view Fields::bytes() const {
  expect(WireType::length_delimited);
  return bytes_;
}

std::string_view Fields::fixed(size_t width) const {
  if (type_ != WireType::length_delimited) expect(width == 4 ? WireType::fixed32 : WireType::fixed64);
  if (bytes_.size() % width != 0) {
    fail(ErrorCode::InvalidProtobuf, "expected numbers of {} bytes each, got {} bytes", width, bytes_.size());
  }
  return bytes_;
}

std::string_view find_bytes(std::string_view message, uint32_t number) {
  std::string_view found;
  for (Fields field(message); field.next();) {
    if (field.number() == number) found = field.bytes();
  }
  return found;
}

std::pair<std::string_view, std::string_view> read_entry(std::string_view message) {
  return {find_bytes(message, entry_field::kKey), find_bytes(message, entry_field::kValue)};
}

}  // namespace tenspeed::onnx
