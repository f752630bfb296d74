#pragma once

#include <string>
#include <string_view>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// Reads NumPy's format, versions 1 to 3, in any byte and axis order. Unicode becomes UTF-8. Errors start with the
/// path.
Tensor read_npy(const std::string& path);
Tensor decode_npy(std::string_view bytes);

/// Writes by rename. Throws for an element type that NumPy lacks, such as bfloat16.
void write_npy(const Tensor& tensor, const std::string& path);

}  // namespace tenspeed
