#include "formats/npy.h"

#include <algorithm>
#include <charconv>
#include <codecvt>
#include <cstring>
#include <locale>

#include "core/check.h"
#include "core/mapped_file.h"
#include "core/output_file.h"
#include "core/strided.h"

namespace tenspeed {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMostAxes = 64;  // NumPy's own limit
constexpr size_t kDataAlignment = 64;

constexpr std::pair<std::string_view, DType> kCodes[] = {
    {"b1", DType::Bool},      {"i1", DType::Int8},        {"i2", DType::Int16},   {"i4", DType::Int32},
    {"i8", DType::Int64},     {"u1", DType::UInt8},       {"u2", DType::UInt16},  {"u4", DType::UInt32},
    {"u8", DType::UInt64},    {"f2", DType::Float16},     {"f4", DType::Float32}, {"f8", DType::Float64},
    {"c8", DType::Complex64}, {"c16", DType::Complex128},
};

struct Header {
  DType dtype = DType::Undefined;
  int64_t item_size = 0;
  int64_t word_size = 0;  // the unit that has a byte order: half of a complex number, or a character
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

// Deprecated, but the standard library has nothing in its place.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
using Utf8 = std::wstring_convert<std::codecvt_utf8<char32_t>, char32_t>;

std::string to_utf8(const std::u32string& characters) try {
  return Utf8().to_bytes(characters);
} catch (const std::range_error&) {
  fail(ErrorCode::InvalidArgument, "expected Unicode strings, got a character beyond U+10FFFF");
}

std::u32string from_utf8(const std::string& text) try {
  return Utf8().from_bytes(text);
} catch (const std::range_error&) {
  fail(ErrorCode::InvalidArgument, "expected UTF-8 strings to write as .npy, got other bytes");
}
#pragma GCC diagnostic pop

std::string_view take(std::string_view& bytes, size_t count, std::string_view what) {
  require(count <= bytes.size(), "the file is cut off: expected {} bytes of {}, got {}", count, what, bytes.size());
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

int64_t take_size(std::string_view& text) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  require(error == std::errc() && size >= 0, "expected a size in the header, got '{}'", text.substr(0, 24));
  text.remove_prefix(static_cast<size_t>(end - text.data()));
  return size;
}

// The header is a Python dict. This gives its text from the key's value on.
std::string_view value_of(std::string_view dict, std::string_view key) {
  const size_t position = dict.find(key);
  require(position != std::string_view::npos, "expected '{}' in the header", key);
  return skip(skip(dict.substr(position + key.size()), "'\""), " :");
}

void parse_element_type(std::string_view text, Header& header) {
  require(!text.starts_with('['), "expected an array of numbers or strings, got a structured array");
  text = skip(text, "'\"");
  const std::string_view description = text.substr(0, text.find_first_of("'\""));
  header.big_endian = description.starts_with('>');
  std::string_view code = skip(description, "<>|=");
  require(!code.starts_with('O'),
          "expected an array of numbers or strings, got an object array; for strings, save it with dtype=str");
  if (code.starts_with('U') || code.starts_with('S')) {
    header.dtype = DType::String;
    header.word_size = code.starts_with('U') ? 4 : 1;
    code.remove_prefix(1);
    header.item_size = checked_multiply(take_size(code), header.word_size);
    return;
  }
  const auto* found = std::ranges::find(kCodes, code, [](const auto& entry) { return entry.first; });
  require(found != std::end(kCodes), "expected an array of numbers or strings, got the type '{}'", description);
  header.dtype = found->second;
  header.item_size = static_cast<int64_t>(size_of(header.dtype));
  header.word_size = code.starts_with('c') ? header.item_size / 2 : header.item_size;
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('('), "expected a tuple as the shape, got '{}'", text.substr(0, 24));
  Shape shape;
  // Python 2 wrote an L after each size.
  for (text = skip(text, "( "); !text.starts_with(')'); text = skip(text, "L, ")) {
    require(shape.size() < kMostAxes, "expected at most {} axes, got more", kMostAxes);
    shape.push_back(take_size(text));
  }
  return shape;
}

Header take_header(std::string_view& bytes) {
  require(!bytes.starts_with("PK"), "expected a .npy file, got a .npz archive; save each array with numpy.save");
  require(bytes.starts_with(kMagic), "expected a .npy file, got {}", bytes.empty() ? "an empty file" : "another kind");
  const int version = static_cast<uint8_t>(take(bytes, kMagic.size() + 2, "signature")[kMagic.size()]);
  require(version >= 1 && version <= 3, "expected .npy version 1, 2 or 3, got {}", version);
  const std::string_view length_bytes = take(bytes, version == 1 ? 2 : 4, "header length");
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view dict = take(bytes, length, "header");

  Header header;
  parse_element_type(value_of(dict, "descr"), header);
  header.fortran_order = value_of(dict, "fortran_order").starts_with("True");
  header.shape = parse_shape(value_of(dict, "shape"));
  return header;
}

void swap_words(char* bytes, size_t size, size_t word_size) {
  for (size_t i = 0; i < size; i += word_size) std::reverse(bytes + i, bytes + i + word_size);
}

// Strings are padded with zeros to one length.
std::string decode_string(std::string_view item, const Header& header) {
  if (header.word_size == 1) return std::string(item.substr(0, item.find_last_not_of('\0') + 1));
  std::u32string characters(item.size() / 4, 0);
  std::memcpy(characters.data(), item.data(), item.size());
  if (header.big_endian) swap_words(reinterpret_cast<char*>(characters.data()), item.size(), 4);
  characters.resize(characters.find_last_not_of(U'\0') + 1);
  return to_utf8(characters);
}

Tensor decode_elements(std::string_view bytes, const Header& header) {
  require(header.item_size > 0, "expected strings of at least one character's width, got a width of 0");
  const int64_t size = checked_multiply(element_count(header.shape), header.item_size);
  bytes = take(bytes, static_cast<size_t>(size), "elements");
  Tensor tensor(header.dtype, header.shape);
  if (header.dtype == DType::String) {
    for (std::string& text : tensor.span<std::string>()) {
      text = decode_string(take(bytes, static_cast<size_t>(header.item_size), "a string"), header);
    }
  } else if (header.dtype == DType::Bool) {
    std::ranges::transform(bytes, tensor.data<bool>(), [](char byte) { return byte != 0; });
  } else {
    std::memcpy(tensor.raw(), bytes.data(), bytes.size());
    if (header.big_endian) {
      swap_words(static_cast<char*>(tensor.raw()), bytes.size(), static_cast<size_t>(header.word_size));
    }
  }
  return tensor;
}

Tensor from_fortran_order(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Strides strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) strides.push_back(product(shape, 0, axis));
  Tensor tensor(stored.dtype(), shape);
  copy_view(shape, stored, {strides}, tensor, {dense_strides(shape)});
  return tensor;
}

std::string encode_header(std::string_view code, const Shape& shape) {
  require(shape.size() <= kMostAxes, "NumPy allows at most {} axes, got {}", kMostAxes, shape.size());
  std::string dict = format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", code, join(shape, ", "),
                            shape.size() == 1 ? "," : "");
  const size_t unpadded = kMagic.size() + 4 + dict.size() + 1;
  dict.append(-unpadded % kDataAlignment, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, static_cast<char>(dict.size()), static_cast<char>(dict.size() >> 8)};
  return std::string(kMagic).append(version_and_length, 4).append(dict);
}

void write_strings(const Tensor& tensor, OutputFile& file) {
  size_t width = 1;
  for (const std::string& text : tensor.span<std::string>()) width = std::max(width, from_utf8(text).size());
  file.write(encode_header(format("U{}", width), tensor.shape()));
  for (const std::string& text : tensor.span<std::string>()) {
    std::u32string characters = from_utf8(text);
    characters.resize(width);
    file.write({reinterpret_cast<const char*>(characters.data()), 4 * width});
  }
}

}  // namespace

Tensor decode_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  Tensor tensor = decode_elements(bytes, header);
  if (header.fortran_order && tensor.size() > 1) return from_fortran_order(tensor);
  return tensor;
}

Tensor read_npy(const std::string& path) {
  const MappedFile file(path);
  try {
    return decode_npy(file.bytes());
  } catch (...) {
    rethrow_at(path);
  }
}

void write_npy(const Tensor& tensor, const std::string& path) {
  OutputFile file(path);
  if (tensor.dtype() == DType::String) {
    write_strings(tensor, file);
  } else {
    const auto* found = std::ranges::find(kCodes, tensor.dtype(), [](const auto& entry) { return entry.second; });
    require(found != std::end(kCodes), "{}: a .npy file cannot hold {}", path, tensor.dtype());
    file.write(encode_header(found->first, tensor.shape()));
    file.write({static_cast<const char*>(tensor.raw()), tensor.byte_size()});
  }
  file.commit();
}

}  // namespace tenspeed
