#pragma once

#include <cstdint>
#include <vector>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// Converts between numeric types as ONNX's Cast does. `target` has as many elements as `source`.
/// With `saturate`, a value beyond the range of an 8-bit float becomes its largest finite value.
void convert_into(const Tensor& source, Tensor& target, bool saturate = true);

/// Returns `source` itself if it has that type already.
Tensor convert(const Tensor& source, DType dtype);

/// One element of a numeric tensor of any type. Throws if the index is out of range.
double double_at(const Tensor& tensor, int64_t index = 0);
int64_t int_at(const Tensor& tensor, int64_t index = 0);

/// All elements of an integer tensor of any type.
Shape to_ints(const Tensor& tensor);

}  // namespace tenspeed
