#pragma once

// In a file, elements of under 8 bits form one stream, lowest bit first. In memory each has a byte.

#include <cstdint>
#include <string>
#include <string_view>

#include "tenspeed/tensor.h"

namespace tenspeed::onnx {

inline bool is_sub_byte(DType dtype) { return bit_width(dtype) < 8; }

/// The bytes that the elements take in a file, for any type but String.
uint64_t stored_size(DType dtype, int64_t count);

/// `packed` has the `stored_size` of the target.
void unpack_bits(std::string_view packed, Tensor& target);
std::string pack_bits(DType dtype, std::string_view elements);

}  // namespace tenspeed::onnx
