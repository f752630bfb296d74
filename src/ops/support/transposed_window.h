#pragma once

#include "ops/window.h"

namespace tenspeed {

/// The spatial dims of a ConvTranspose's result.
Dims transposed_dims(const Operation& op, const Dims& input, const Shape& kernel);

/// The window of the convolution that this one transposes: it slides over `y` and gives `x`.
Window forward_window(const Operation& op, const Shape& x, const Shape& y, const Shape& kernel);

}  // namespace tenspeed
