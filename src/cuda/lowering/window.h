#pragma once

#include "cuda/products/product.h"

namespace tenspeed::cuda {

/// Of a window that reads `image`. `weights` may be absent.
void set_window_axes(WindowAxis* axes, const Window& window, const Array& image, const Array& weights);

/// A convolution with one input channel for each output channel.
Launch depthwise_launch(CudaDevice& device, const Product& product);

}  // namespace tenspeed::cuda
