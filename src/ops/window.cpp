#include "ops/window.h"

#include <algorithm>

#include "core/check.h"
#include "ops/support/window_attributes.h"

namespace tenspeed {
namespace {

Dim window_count(const Operation& operation, const WindowAttributes& window, size_t axis, const Dim& input) {
  const int64_t stride = window.strides[axis];
  if (window.is_same_padded()) return floor_div(input - 1, stride) + 1;
  // Where the last window may start, counted from the end of the input.
  int64_t last_start = window.pads_end[axis] - window.extent(axis);
  if (window.ceil_mode) last_start = std::min<int64_t>(last_start + stride - 1, -1);
  const int64_t slack = window.pads_begin[axis] + last_start;
  const Dim count = floor_div(input + slack, stride) + 1;
  // ONNX Runtime gives a pool one short window where the input falls short by less than a stride. Models rely on it.
  const bool may_fall_short = operation.type.ends_with("Pool") && !window.ceil_mode && stride > 1 && slack < -1;
  if (!input.is_constant()) return may_fall_short ? max(count, min(input, 1)) : count;
  if (may_fall_short && input != 0 && input.value() + slack > -stride) return max(count, 1);
  require(count.value() >= (input == 0 ? 0 : 1), "spatial axis {} has size {}, too small for a window of {}", axis,
          input, window.extent(axis));
  return count;
}

}  // namespace

Window resolve_window(const Operation& operation, const Shape& input, const Shape& kernel) {
  WindowAttributes window(operation, input.size(), kernel);
  Shape output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    output.push_back(window_count(operation, window, axis, input[axis]).value());
    if (!window.is_same_padded()) continue;
    const int64_t reach = (output[axis] - 1) * window.strides[axis] + window.extent(axis);
    window.split_padding(axis, std::max<int64_t>(reach - input[axis], 0));
  }
  return {input, output, kernel, window.strides, window.dilations, window.pads_begin, window.pads_end};
}

Dims window_output_dims(const Operation& operation, const Dims& input, const Shape& kernel) {
  const WindowAttributes window(operation, input.size(), kernel);
  Dims output;
  for (size_t axis = 0; axis < input.size(); ++axis)
    output.push_back(window_count(operation, window, axis, input[axis]));
  return output;
}

}  // namespace tenspeed
