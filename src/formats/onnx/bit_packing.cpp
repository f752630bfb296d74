#include "formats/onnx/bit_packing.h"

namespace tenspeed::onnx {

uint64_t stored_size(DType dtype, int64_t count) {
  // A tensor has at most 2^56 elements, of at most 2^7 bits.
  return (static_cast<uint64_t>(count) * static_cast<uint64_t>(bit_width(dtype)) + 7) / 8;
}

void unpack_bits(std::string_view packed, Tensor& target) {
  const int bits = bit_width(target.dtype());
  const unsigned mask = (1U << bits) - 1;
  const bool is_signed = target.dtype() == DType::Int4 || target.dtype() == DType::Int2;
  const unsigned sign = is_signed ? 1U << (bits - 1) : 0;
  auto* elements = static_cast<uint8_t*>(target.raw());
  const char* next = packed.data();
  unsigned window = 0;
  int held = 0;
  for (int64_t i = 0, count = target.size(); i < count; ++i) {
    if (held < bits) {
      window |= unsigned{static_cast<uint8_t>(*next++)} << held;
      held += 8;
    }
    elements[i] = static_cast<uint8_t>(((window & mask) ^ sign) - sign);
    window >>= bits;
    held -= bits;
  }
}

std::string pack_bits(DType dtype, std::string_view elements) {
  const int bits = bit_width(dtype);
  const unsigned mask = (1U << bits) - 1;
  std::string packed;
  packed.reserve(stored_size(dtype, std::ssize(elements)));
  unsigned window = 0;
  int held = 0;
  for (const char element : elements) {
    window |= (static_cast<uint8_t>(element) & mask) << held;
    held += bits;
    if (held < 8) continue;
    packed.push_back(static_cast<char>(window));
    window >>= 8;
    held -= 8;
  }
  if (held > 0) packed.push_back(static_cast<char>(window));
  return packed;
}

}  // namespace tenspeed::onnx
