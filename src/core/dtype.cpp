#include "tenspeed/dtype.h"

#include <iterator>

namespace tenspeed {
namespace {

enum class Family { Other, Floating, Integer };

struct Traits {
  std::string_view numpy_name;
  std::string_view onnx_name;
  int bits;
  Family family;
};

constexpr Traits kTraits[] = {
    {"undefined", "undefined", 0, Family::Other},
    {"float32", "float", 32, Family::Floating},
    {"uint8", "uint8", 8, Family::Integer},
    {"int8", "int8", 8, Family::Integer},
    {"uint16", "uint16", 16, Family::Integer},
    {"int16", "int16", 16, Family::Integer},
    {"int32", "int32", 32, Family::Integer},
    {"int64", "int64", 64, Family::Integer},
    {"string", "string", 8 * sizeof(std::string), Family::Other},
    {"bool", "bool", 8, Family::Other},
    {"float16", "float16", 16, Family::Floating},
    {"float64", "double", 64, Family::Floating},
    {"uint32", "uint32", 32, Family::Integer},
    {"uint64", "uint64", 64, Family::Integer},
    {"complex64", "complex64", 64, Family::Other},
    {"complex128", "complex128", 128, Family::Other},
    {"bfloat16", "bfloat16", 16, Family::Floating},
    {"float8_e4m3fn", "float8e4m3fn", 8, Family::Floating},
    {"float8_e4m3fnuz", "float8e4m3fnuz", 8, Family::Floating},
    {"float8_e5m2", "float8e5m2", 8, Family::Floating},
    {"float8_e5m2fnuz", "float8e5m2fnuz", 8, Family::Floating},
    {"uint4", "uint4", 4, Family::Integer},
    {"int4", "int4", 4, Family::Integer},
    {"float4_e2m1fn", "float4e2m1", 4, Family::Floating},
    {"float8_e8m0fnu", "float8e8m0", 8, Family::Floating},
    {"uint2", "uint2", 2, Family::Integer},
    {"int2", "int2", 2, Family::Integer},
    {"float6_e2m3fn", "float6e2m3", 6, Family::Floating},
    {"float6_e3m2fn", "float6e3m2", 6, Family::Floating},
};

const Traits& traits(DType dtype) { return kTraits[static_cast<size_t>(dtype)]; }

}  // namespace

size_t size_of(DType dtype) { return static_cast<size_t>(traits(dtype).bits + 7) / 8; }
int bit_width(DType dtype) { return traits(dtype).bits; }
bool is_floating(DType dtype) { return traits(dtype).family == Family::Floating; }
bool is_integer(DType dtype) { return traits(dtype).family == Family::Integer; }
std::string to_string(DType dtype) { return std::string(traits(dtype).numpy_name); }
std::string_view onnx_name(DType dtype) { return traits(dtype).onnx_name; }

std::optional<DType> dtype_from_name(std::string_view numpy_name) {
  for (size_t i = 1; i < std::size(kTraits); ++i) {
    if (kTraits[i].numpy_name == numpy_name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::optional<DType> dtype_from_onnx(int64_t number) {
  if (number < 1 || number >= std::ssize(kTraits)) return std::nullopt;
  return static_cast<DType>(number);
}

}  // namespace tenspeed
