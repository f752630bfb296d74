#pragma once

// A filter's rounding errors meet inputs whose mean is far from zero, and so shift all its results one way. In a deep
// network that does more harm than the noise, and the bias can take it back.

#include <span>
#include <vector>

#include "quantize/grid.h"
#include "quantize/weights.h"

namespace tenspeed::quantize {

/// Of tensors whose axes are batch, channels and space.
class ChannelMeans {
 public:
  void add(const Tensor& floats);
  /// Empty if there were no elements.
  std::vector<float> means() const;

 private:
  std::vector<double> sums_;
  int64_t count_ = 0;
};

/// Changes a Conv's bias so that inputs at their means give the same results with `rounded` as with `filters`. There is
/// a grid for each filter, or one for all. It does nothing unless the sizes agree.
void correct_bias(std::span<float> bias, const Weights& filters, const Tensor& rounded, std::span<const Grid> grids,
                  std::span<const float> means);

}  // namespace tenspeed::quantize
