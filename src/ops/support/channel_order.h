#pragma once

// For operators that may take their images with the channels last.

#include <algorithm>
#include <numeric>
#include <vector>

#include "ops/support/compose.h"

namespace tenspeed {

/// There are at least two sizes.
template <class Sizes>
Sizes with_channels_first(Sizes sizes) {
  std::rotate(sizes.begin() + 1, sizes.end() - 1, sizes.end());
  return sizes;
}

template <class Sizes>
Sizes with_channels_last(Sizes sizes) {
  std::rotate(sizes.begin() + 1, sizes.begin() + 2, sizes.end());
  return sizes;
}

inline Tensor transposed(const Tensor& x, std::vector<int64_t> (*reorder)(std::vector<int64_t>)) {
  std::vector<int64_t> axes(x.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  return standard("Transpose", {x}, {{"perm", reorder(axes)}});
}

}  // namespace tenspeed
