#pragma once

#include <map>
#include <string>
#include <string_view>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// Reads what `numpy.savez` writes: a ZIP archive of .npy files that are not compressed. Errors start with the path.
std::map<std::string, Tensor> read_npz(const std::string& path);
std::map<std::string, Tensor> decode_npz(std::string_view bytes);

}  // namespace tenspeed
