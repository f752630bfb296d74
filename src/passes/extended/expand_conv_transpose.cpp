// Along an axis with stride s, output m * s + p of a transposed convolution is the sum over j of x[m - j] * w[j * s +
// p]. For each phase p that is an ordinary convolution, so one Conv makes all phases as channels, which are then
// interleaved.

#include <limits>

#include "core/strided.h"
#include "ops/support/window_attributes.h"
#include "passes/extended/affine.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

using Ints = std::vector<int64_t>;

Tensor list(const Ints& values) { return Tensor::of<int64_t>({std::ssize(values)}, values); }

struct Phases {
  Shape strides;
  Shape kernel;  ///< of the Conv
  Ints pads;     ///< of the Conv
  Ints starts;   ///< with `ends`, the crop that is less than one stride, and that the pads therefore cannot do
  Ints ends;
  bool crops = false;
};

/// Nothing unless all phases have equally many taps: a tap of zero would spread an infinite input.
std::optional<Phases> phases_of(const Operation& op, const Shape& kernel) {
  const size_t rank = kernel.size();
  const WindowAttributes window(op, rank, kernel);
  if (window.is_same_padded() || op.has("output_shape") || op.get_int("group", 1) != 1) return std::nullopt;
  const Shape output_padding = window_attribute(op, "output_padding", rank, 0);
  Phases phases{.strides = window.strides, .pads = Ints(2 * rank)};
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = window.strides[axis];
    const int64_t before = window.pads_begin[axis];
    const int64_t after = window.pads_end[axis] - output_padding[axis];
    if (window.dilations[axis] != 1 || kernel[axis] % stride != 0) return std::nullopt;
    if (after < 0 || std::max(before, after) >= kernel[axis]) return std::nullopt;
    const int64_t taps = kernel[axis] / stride;
    phases.kernel.push_back(taps);
    phases.pads[axis] = taps - 1 - before / stride;
    phases.pads[rank + axis] = taps - 1 - after / stride;
    phases.starts.push_back(before % stride);
    phases.ends.push_back(after % stride != 0 ? -(after % stride) : std::numeric_limits<int64_t>::max());
    phases.crops |= before % stride != 0 || after % stride != 0;
  }
  return phases;
}

/// From [channels, filters, taps * strides...] to [phases * filters, channels, taps...], with the taps reversed.
Tensor phase_weights(const Constant& weights, const Phases& phases) {
  const int64_t channels = weights.shape()[0];
  const int64_t filters = weights.shape()[1];
  const int64_t taps = element_count(phases.kernel);
  const Shape kernel = spatial(weights.shape());
  const int64_t area = element_count(kernel);
  Tensor result(DType::Float32, image_sizes(area / taps * filters, channels, phases.kernel));
  const float* source = weights.tensor().data<float>();
  Shape index(kernel.size(), 0);
  do {
    int64_t phase = 0;
    int64_t tap = 0;
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      phase = phase * phases.strides[axis] + index[axis] % phases.strides[axis];
      tap = (tap + 1) * phases.kernel[axis] - 1 - index[axis] / phases.strides[axis];
    }
    float* target = result.data<float>() + phase * filters * channels * taps + tap;
    for (int64_t f = 0; f < filters; ++f) {
      for (int64_t c = 0; c < channels; ++c) target[(f * channels + c) * taps] = source[(c * filters + f) * area];
    }
    ++source;
  } while (next_index(index, kernel));
  return result;
}

Tensor phase_bias(const Constant& bias, const Phases& phases) {
  Tensor result(DType::Float32, {element_count(phases.strides) * bias.size()});
  for (int64_t i = 0; i < result.size(); ++i) result.data<float>()[i] = bias.tensor().data<float>()[i % bias.size()];
  return result;
}

/// Appends steps that make [n, filters, size * stride...] of the last one's [n, phases * filters, size...]. They keep
/// the filters innermost, as convolutions do, so with one spatial axis nothing is copied.
void interleave(std::vector<Step>& steps, const Node& root, const Phases& phases, int64_t filters) {
  const auto add = [&](std::string_view type, std::vector<Operand> inputs) -> Operand {
    steps.push_back({standard_operation(type, root), std::move(inputs)});
    return StepResult{steps.size() - 1};
  };
  const auto transpose = [&](const Operand& value, const Ints& permutation) {
    Operand result = add("Transpose", {value});
    steps.back().operation.set("perm", permutation);
    return result;
  };
  const int64_t rank = std::ssize(phases.strides);
  Ints to_pixels{0};
  Ints split(rank + 1, 0);
  Ints pair_up{0};
  Ints factors{1};
  Ints from_pixels{0, rank + 1};
  for (int64_t axis = 0; axis < rank; ++axis) {
    to_pixels.push_back(2 + axis);
    split.push_back(phases.strides[axis]);
    pair_up.insert(pair_up.end(), {1 + axis, 1 + rank + axis});
    factors.push_back(phases.strides[axis]);
    from_pixels.push_back(1 + axis);
  }
  const Ints spatial_axes(to_pixels.begin() + 1, to_pixels.end());
  to_pixels.push_back(1);
  split.push_back(filters);
  pair_up.push_back(1 + 2 * rank);
  factors.push_back(0);
  Ints only_filters(rank + 2, 0);
  only_filters.back() = filters;

  const Operand pixels = transpose(StepResult{steps.size() - 1}, to_pixels);
  const Operand paired = transpose(add("Reshape", {pixels, list(split)}), pair_up);
  const Operand target = add("Add", {add("Mul", {add("Shape", {pixels}), list(factors)}), list(only_filters)});
  const Operand whole = transpose(add("Reshape", {paired, target}), from_pixels);
  if (phases.crops) add("Slice", {whole, list(phases.starts), list(phases.ends), list(spatial_axes)});
}

}  // namespace

std::optional<Patch> expand_conv_transpose(const Node& root) {
  // Slice takes its bounds as inputs from opset 10.
  if (!root.operation.is("ConvTranspose") || root.operation.opset < 10 || !is_float32(root.input(0))) {
    return std::nullopt;
  }
  // Weights that are shared would be copied for each use.
  if (!is_float32_constant(root.input(1)) || root.input(1)->uses().size() != 1) return std::nullopt;
  const Constant& weights = *root.input(1)->constant();
  if (weights.shape().size() < 3 || weights.size() == 0 || rank_of(root.output()) != weights.shape().size()) {
    return std::nullopt;
  }
  const int64_t filters = weights.shape()[1];
  const Edge* bias = root.input(2);
  const std::optional<Phases> phases = phases_of(root.operation, spatial(weights.shape()));
  if (!phases || (bias != nullptr && !is_vector(bias, filters))) return std::nullopt;

  std::vector<Step> steps{{standard_operation("Conv", root), {root.input(0), phase_weights(weights, *phases)}}};
  steps[0].operation.set("pads", phases->pads);
  if (bias != nullptr) steps[0].inputs.emplace_back(phase_bias(*bias->constant(), *phases));
  interleave(steps, root, *phases, filters);
  return Patch::replace(std::move(steps));
}

}  // namespace tenspeed::passes
