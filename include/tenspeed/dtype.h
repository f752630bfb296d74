#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tenspeed {

/// Element types, numbered as in ONNX. In memory a sub-byte element takes a whole byte: Int4 and Int2 as an int8_t, the
/// others in the low bits.
enum class DType : uint8_t {
  Undefined = 0,
  Float32,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Float64,
  UInt32,
  UInt64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  UInt4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  UInt2,
  Int2,
  Float6E2M3,
  Float6E3M2,
};

/// Bytes of one element in memory. A String element is a std::string.
size_t size_of(DType dtype);
/// Bits of one element in a file.
int bit_width(DType dtype);
bool is_floating(DType dtype);
bool is_integer(DType dtype);

/// NumPy's name, such as "float32".
std::string to_string(DType dtype);
/// ONNX's name, such as "float".
std::string_view onnx_name(DType dtype);
std::optional<DType> dtype_from_name(std::string_view numpy_name);
std::optional<DType> dtype_from_onnx(int64_t number);

template <class T>
inline constexpr DType kDTypeOf = DType::Undefined;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::Float32;
template <> inline constexpr DType kDTypeOf<double> = DType::Float64;
template <> inline constexpr DType kDTypeOf<bool> = DType::Bool;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::Int8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::Int16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::Int32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::Int64;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::UInt8;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::UInt16;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::UInt32;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::UInt64;
template <> inline constexpr DType kDTypeOf<std::string> = DType::String;
// clang-format on

}  // namespace tenspeed
