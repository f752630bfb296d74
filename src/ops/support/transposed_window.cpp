#include "ops/support/transposed_window.h"

#include <algorithm>

#include "core/check.h"
#include "ops/support/window_attributes.h"

namespace tenspeed {
namespace {

/// The size along one axis of a transposed convolution's result, before the padding is cut off.
Dim full_size(const Operation& op, const WindowAttributes& window, size_t axis, const Dim& input) {
  const Shape output_padding = window_attribute(op, "output_padding", window.kernel.size(), 0);
  return (input - 1) * window.strides[axis] + (window.extent(axis) + output_padding[axis]);
}

}  // namespace

Dims transposed_dims(const Operation& op, const Dims& input, const Shape& kernel) {
  const WindowAttributes window(op, input.size(), kernel);
  const size_t given = op.get_ints("output_shape").size();
  // Some exporters list the batch and the channels too.
  if (given == input.size() + 2) return spatial(to_dims(window_attribute(op, "output_shape", given, 0)));
  if (given != 0) return to_dims(window_attribute(op, "output_shape", input.size(), 1));
  Dims output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Dim size = window.is_same_padded()
                         ? input[axis] * window.strides[axis]
                         : full_size(op, window, axis, input[axis]) - (window.pads_begin[axis] + window.pads_end[axis]);
    require(!size.is_constant() || size.value() >= 0, "the pads leave spatial axis {} with size {}", axis, size);
    output.push_back(size);
  }
  return output;
}

Window forward_window(const Operation& op, const Shape& x, const Shape& y, const Shape& kernel) {
  WindowAttributes window(op, x.size(), kernel);
  if (window.is_same_padded() || !op.get_ints("output_shape").empty()) {
    for (size_t axis = 0; axis < x.size(); ++axis) {
      window.split_padding(axis, std::max<int64_t>((full_size(op, window, axis, x[axis]) - y[axis]).value(), 0));
    }
  }
  return {y, x, kernel, window.strides, window.dilations, window.pads_begin, window.pads_end};
}

}  // namespace tenspeed
