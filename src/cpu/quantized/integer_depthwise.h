#pragma once

#include "cpu/conv_algorithm.h"
#include "cpu/quantized/integer_stages.h"

namespace tenspeed::cpu {

/// A depthwise convolution has no sums along the channels for byte products to speed up. So it runs on the float
/// kernel, a band of pixels at a time. Its sums are small enough to be exact there.
class IntegerDepthwise {
 public:
  static bool serves(const Node& node, const Lowering& lowering, const Filter& filter);
  IntegerDepthwise(const Node& node, const Lowering& lowering, const Filter& filter);

  const IntegerStages& stages() const { return stages_; }
  /// The result refers to this object.
  Launch prepare(const ConvGeometry& geometry, int threads) const;

 private:
  struct Band;

  void convolve(const Band& band, const IntegerStages::Inputs& inputs, const ConvGeometry& geometry,
                void* output) const;

  const QuantizedKernels& kernels_;
  IntegerStages stages_;
  Filter filter_;
  PackedWeights packed_;
};

}  // namespace tenspeed::cpu
