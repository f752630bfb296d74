#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "graph/constant.h"

namespace tenspeed {

/// A weight, laid out for a kernel.
struct Packing {
  std::shared_ptr<const float> floats;
  int64_t count = 0;
};

/// By the weight and the name of the layout.
using Packings = std::map<std::pair<ConstantPtr, std::string>, Packing>;

}  // namespace tenspeed
