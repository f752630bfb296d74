#pragma once

#include <optional>

#include "ops/inference.h"

namespace tenspeed {

/// Checks the rank of the weights and their spatial dims against "kernel_shape". Gives the kernel, if that is known.
std::optional<Shape> kernel_of(const Inference& node, size_t weights);

/// Checks the shapes and attributes of a convolution of input 0, and gives the dims of its result.
Dims convolution_dims(const Inference& node, size_t weights);

/// Sets each channel of `y` to its bias, or to zero without one.
void fill_with_bias(const Tensor* bias, Tensor& y);

/// `y = conv(x, weights) + bias`, all of one type among `kProductTypes`. Does not allocate.
void convolve_into(const Operation& operation, const Tensor& x, const Tensor& weights, const Tensor* bias, Tensor& y);

}  // namespace tenspeed
