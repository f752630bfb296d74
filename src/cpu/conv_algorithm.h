#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "core/strided.h"
#include "cpu/lowering.h"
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

constexpr size_t kSpatialAxes = 3;

/// Nothing for weights that are invalid, empty, or have more spatial axes than the algorithms know.
std::optional<Filter> filter_of(const Operation& operation, const Shape& weights);
/// For a fused node, which no shape rule checks. Nothing if the input or "kernel_shape" does not suit the weights.
std::optional<Shape> convolved_shape(const Operation& operation, const Shape& input, const Shape& weights,
                                     const Filter& filter);
/// Whether `make_depthwise_conv` serves.
bool is_depthwise(const Kernels& kernels, const Filter& filter, const Shape& weights);

/// The window has three spatial axes; a convolution with fewer has axes of size 1 before its own.
struct ConvGeometry {
  int64_t batch;
  Window window;
  Strides input_strides;  ///< batch, channel, depth, height, width
  int64_t input_pitch;    ///< like the next two, between channels-last pixels
  int64_t output_pitch;
  int64_t residual_pitch;
};

inline SlidingAxis sliding_axis(const Window& window, size_t axis) {
  return {window.input[axis],   window.output[axis],    window.kernel[axis],
          window.strides[axis], window.dilations[axis], window.pads_begin[axis]};
}

/// The axis as seen by `count` of its outputs, from `first` on.
inline SlidingAxis part_of(SlidingAxis axis, int64_t first, int64_t count) {
  axis.pad -= first * axis.stride;
  axis.output = count;
  return axis;
}

/// How many inputs, padding included, that many neighbouring outputs cover.
inline int64_t reach(const SlidingAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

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
  const Filter& filter() const { return filter_; }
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

/// `products` may be in bfloat16. Without the node's `output`, the weights are taken to be packed in every run, which
/// Winograd's transform would not repay.
ConvAlgorithmPtr choose_algorithm(const Kernels& kernels, const Kernels& products, const Operation& operation,
                                  const Shape& weights, const Filter& filter, const Edge* output);

inline PackedWeights packed_by(const ConvAlgorithm& algorithm, const ConstantPtr& weights, const Lowering& lowering) {
  return lowering.weights.get(
      weights, format("{} in {} groups", algorithm.name(), algorithm.filter().groups), algorithm.packed_size(),
      [&](const void* source, float* target) { algorithm.pack(source, target, lowering.threads); });
}

/// The weights as a matrix for each group, with rows by tap and then by input channel.
int64_t packed_filter_size(const Kernels& kernels, const Filter& filter);
void pack_filter(const Kernels& kernels, const Filter& filter, const void* weights, float* packed, int threads);

/// For any convolution: a GEMM whose rows are read through pointers to the input's pixels.
ConvAlgorithmPtr make_gemm_conv(const Kernels& kernels, const Filter& filter);
/// For a few input channels, without groups or dilation, and two spatial axes at most.
ConvAlgorithmPtr make_stem_conv(const Kernels& kernels, const Filter& filter);
/// For two spatial axes at most, and groups that `DepthwiseRows` allows.
ConvAlgorithmPtr make_depthwise_conv(const Kernels& kernels, const Filter& filter, int64_t kernel_width);
/// With dilation, outputs that far apart make a tile, as in a convolution of their own.
inline int64_t winograd_tiles(int64_t outputs, int64_t tile, int64_t dilation) {
  return outputs / (tile * dilation) * dilation + std::min(outputs % (tile * dilation), dilation);
}
inline int64_t winograd_tile_start(int64_t index, int64_t tile, int64_t dilation) {
  return dilation == 1 ? index * tile : index / dilation * dilation * tile + index % dilation;
}
/// For a kernel along one axis, without groups, strides, or padding of the other axes.
ConvAlgorithmPtr make_winograd_line_conv(const Kernels& kernels, const Filter& filter);
/// For a 3x3 kernel with the transforms' stride and without groups. Only stride 1 may have dilation, alike on both
/// axes.
ConvAlgorithmPtr make_winograd_conv(const Kernels& kernels, const Filter& filter, const Winograd& transforms);
/// The same for stride 1, with weights that stay as small as they are.
ConvAlgorithmPtr make_compact_winograd_conv(const Kernels& kernels, const Filter& filter);

}  // namespace tenspeed::cpu
