#pragma once

#include <string>
#include <vector>

#include "quantize/samples.h"

namespace tenspeed::cli {

/// From a .npy or .npz file whose first axis counts the samples, or from a folder with a .npy, .npz or .json file for
/// each. There is at least one.
std::vector<quantize::Sample> read_samples(const Model& model, const std::string& path);

}  // namespace tenspeed::cli
