#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "core/strided.h"
#include "cpu/kernels/kernels.h"
#include "cpu/work.h"
#include "ops/window.h"

namespace tenspeed::cpu {

/// A convolution's weights: [outputs, inputs of one group, kernel...].
struct Filter {
  int64_t outputs;
  int64_t group_inputs;
  int64_t groups;
  int64_t taps;

  int64_t inputs() const { return group_inputs * groups; }
  int64_t group_outputs() const { return outputs / groups; }
};

/// The window has three spatial axes; a convolution with fewer has axes of size 1 before its own.
struct ConvGeometry {
  int64_t batch;
  Window window;
  Strides input_strides;  ///< batch, channel, depth, height, width
  int64_t input_pitch;    ///< like the next two, between channels-last pixels
  int64_t output_pitch;
  int64_t residual_pitch;
};

struct ConvData {
  const float* input;
  const float* weights;  ///< packed
  float* output;
  Epilogue epilogue;
  void* workspace;
};

/// A way to convolve channels-last tensors, with its own packing of the weights.
class ConvAlgorithm {
 public:
  using Run = std::function<void(const ConvData&)>;

  ConvAlgorithm(const Kernels& kernels, const Filter& filter) : kernels_(kernels), filter_(filter) {}
  virtual ~ConvAlgorithm() = default;

  virtual std::string_view name() const = 0;
  /// If so, the input may have any strides.
  virtual bool copies_input() const { return false; }
  virtual int64_t packed_size() const = 0;
  virtual void pack(const void* weights, float* packed, int threads) const = 0;
  /// Neither the output nor the weights are empty. The result refers to this object.
  virtual Run prepare(const ConvGeometry& geometry, int threads, Workspace& workspace) const = 0;

 protected:
  const Kernels& kernels_;
  Filter filter_;
};

using ConvAlgorithmPtr = std::shared_ptr<const ConvAlgorithm>;

/// For any convolution: a GEMM whose rows are read through pointers to the input's pixels.
ConvAlgorithmPtr make_gemm_conv(const Kernels& kernels, const Filter& filter);
/// For two spatial axes at most, with one input and one output in each group.
ConvAlgorithmPtr make_depthwise_conv(const Kernels& kernels, const Filter& filter);
/// For a 3x3 kernel without stride, dilation or groups.
ConvAlgorithmPtr make_winograd_conv(const Kernels& kernels, const Filter& filter, const Winograd& transforms);

}  // namespace tenspeed::cpu
