#pragma once

#include <cstdint>
#include <span>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// The pixels of an image file, as uint8 [height, width, 3] in the order red, green, blue. There are none if the bytes
/// are damaged or no image. Throws for an image that is too large, or whose format this build cannot read.
Tensor decode_image(std::span<const uint8_t> file);

}  // namespace tenspeed
