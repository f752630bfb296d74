#include "ops/support/resize_axis.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/check.h"
#include "core/convert.h"
#include "core/memory_limit.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

enum class Mode : uint8_t { Nearest, Linear, Cubic };
enum class Mapping : uint8_t { HalfPixel, Symmetric, Pytorch, AlignCorners, Asymmetric, TensorFlow, Crop };
enum class Rounding : uint8_t { HalfDown, HalfUp, Floor, Ceil };
enum class Aspect : uint8_t { Stretch, NotLarger, NotSmaller };

constexpr size_t kRoi = 1;
constexpr size_t kSizes = 3;

struct Settings {
  Settings(const Operation& op, int64_t rank)
      : is_legacy(op.is("Upsample") || op.opset < 11),
        scales_input(is_legacy ? 1 : 2),
        mode(get_choice<Mode>(op, "mode", {"nearest", "linear", "cubic"})),
        mapping(get_choice<Mapping>(op, "coordinate_transformation_mode",
                                    {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding(
            get_choice<Rounding>(op, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        aspect(get_choice<Aspect>(op, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})) {
    if (is_legacy) mapping = Mapping::Asymmetric;
    for (const int64_t given : op.get_ints("axes")) {
      const auto axis = static_cast<int64_t>(resolve_axis(given, rank));
      require(std::ranges::find(axes, axis) == axes.end(), "axis {} is repeated", given);
      axes.push_back(axis);
    }
    if (!axes.empty()) return;
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }

  bool is_legacy;
  size_t scales_input;
  Mode mode;
  Mapping mapping;
  Rounding rounding;
  Aspect aspect;
  Shape axes;
};

/// The one scale of all axes when the aspect ratio is kept.
double common_scale(const Settings& settings, const Shape& input, const Shape& sizes) {
  double scale = 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double ratio = static_cast<double>(sizes[i]) / static_cast<double>(input[settings.axes[i]]);
    if (i == 0 || (settings.aspect == Aspect::NotLarger ? ratio < scale : ratio > scale)) scale = ratio;
  }
  return scale;
}

int64_t whole_size(double size) {
  require(size >= 0 && size < 0x1p56, "the resized size {} is out of range", size);
  return static_cast<int64_t>(size);
}

Dim scaled(const Dim& size, float scale) {
  require(scale > 0, "a scale must be positive, got {}", scale);
  if (scale == std::floor(scale)) return size * whole_size(scale);
  // In float32, so that 10 * 0.7 is 7.
  return size.is_constant() ? whole_size(static_cast<float>(size.value()) * scale) : Dim::unknown();
}

void apply_sizes(const Inference& node, const Settings& settings, Dims& output) {
  const std::optional<Dims> sizes = node.contents(kSizes);
  if (!sizes) return;
  if (settings.aspect == Aspect::Stretch) {
    for (size_t i = 0; i < sizes->size(); ++i) {
      const Dim& size = (*sizes)[i];
      require(!size.is_constant() || size.value() >= 0, "sizes must not be negative, got {}", *sizes);
      output[settings.axes[i]] = size;
    }
    return;
  }
  const std::optional<Shape> input = to_shape(node.dims(0));
  const std::optional<Shape> bounds = to_shape(*sizes);
  if (!input || !bounds) return;
  const double scale = common_scale(settings, *input, *bounds);
  for (const int64_t axis : settings.axes) {
    output[axis] = whole_size(std::round(scale * static_cast<double>((*input)[axis])));
  }
}

struct AxisMap {
  int64_t input;
  int64_t output;
  double scale = 1;
  double roi_start = 0;
  double roi_end = 1;
};

template <class Real>
Real source_position(Mapping mapping, const AxisMap& axis, int64_t position) {
  constexpr Real kHalf = 0.5;
  const auto x = static_cast<Real>(position);
  const auto scale = static_cast<Real>(axis.scale);
  const auto input = static_cast<Real>(axis.input);
  const auto output = static_cast<Real>(axis.output);
  const auto start = static_cast<Real>(axis.roi_start);
  const auto end = static_cast<Real>(axis.roi_end);
  switch (mapping) {
    case Mapping::HalfPixel:
      return (x + kHalf) / scale - kHalf;
    case Mapping::Symmetric:
      return input / 2 * (1 - output / (scale * input)) + (x + kHalf) / scale - kHalf;
    case Mapping::Pytorch:
      return axis.output > 1 ? (x + kHalf) / scale - kHalf : 0;
    case Mapping::AlignCorners:
      return axis.output > 1 ? x * (input - 1) / (output - 1) : 0;
    case Mapping::Asymmetric:
      return x / scale;
    case Mapping::TensorFlow:
      return (x + kHalf) / scale;
    case Mapping::Crop:
      if (axis.output == 1) return kHalf * (start + end) * (input - 1);
      return start * (input - 1) + x * (end - start) * (input - 1) / (output - 1);
  }
  return 0;
}

int64_t nearest_source(const Settings& settings, const AxisMap& axis, double x) {
  const Rounding legacy = axis.scale < 1 ? Rounding::Ceil : Rounding::Floor;
  const Rounding rounding = settings.is_legacy ? legacy : settings.rounding;
  if (rounding == Rounding::HalfDown) x -= 0.5;
  if (rounding == Rounding::HalfUp) x += 0.5;
  x = rounding == Rounding::HalfDown || rounding == Rounding::Ceil ? std::ceil(x) : std::floor(x);
  return std::clamp<int64_t>(static_cast<int64_t>(x), 0, axis.input - 1);
}

ResizeTaps tabulate(const Operation& operation, const Settings& settings, const AxisMap& axis) {
  ResizeTaps taps{.identity = axis.input == axis.output && axis.scale == 1 && axis.roi_start == 0 && axis.roi_end == 1};
  const bool interpolates = !taps.identity && settings.mode != Mode::Nearest && axis.output > 0;
  const bool excludes_outside = operation.get_bool("exclude_outside");
  const double cubic_a = operation.get_float("cubic_coeff_a", -0.75F);
  const double narrowing = operation.get_bool("antialias") ? std::min(axis.scale, 1.0) : 1;
  if (interpolates) taps.width = 2 * whole_size(std::ceil((settings.mode == Mode::Cubic ? 2 : 1) / narrowing));
  const int64_t count = element_count({axis.output, taps.width});
  require_memory(count, sizeof(int64_t) + sizeof(double));
  taps.sources.resize(count);
  taps.weights.resize(taps.sources.size(), 1);
  if (taps.identity) std::iota(taps.sources.begin(), taps.sources.end(), 0);
  for (int64_t i = 0; i < axis.output && !taps.identity; ++i) {
    // Which neighbour is nearest can turn on the last bit, and models are made with engines that work in float32.
    double x = interpolates ? source_position<double>(settings.mapping, axis, i)
                            : source_position<float>(settings.mapping, axis, i);
    if (settings.mapping == Mapping::Crop && !(x >= 0 && x <= static_cast<double>(axis.input - 1))) {
      taps.extrapolated.push_back(i);
      x = 0;
    }
    if (!interpolates) {
      taps.sources[i] = nearest_source(settings, axis, x);
      continue;
    }
    const std::span<double> weights(&taps.weights[i * taps.width], taps.width);
    for (int64_t t = 0; t < taps.width; ++t) {
      const int64_t source = static_cast<int64_t>(std::floor(x)) - taps.width / 2 + 1 + t;
      const int64_t inside = std::clamp<int64_t>(source, 0, axis.input - 1);
      const double distance = std::abs(static_cast<double>(source) - x) * narrowing;
      taps.sources[i * taps.width + t] = inside;
      weights[t] = settings.mode == Mode::Cubic ? cubic_weight(distance, cubic_a) : std::max(1 - distance, 0.0);
      if (excludes_outside && source != inside) weights[t] = 0;
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total != 0 ? total : 1;
  }
  return taps;
}

}  // namespace

double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

ResizeTaps resize_taps(const Operation& operation, const Shape& input, const Shape& output,
                       std::span<const Tensor* const> inputs, size_t axis) {
  const Settings settings(operation, static_cast<int64_t>(input.size()));
  AxisMap map{input[axis], output[axis]};
  const auto count = static_cast<int64_t>(settings.axes.size());
  const int64_t i = std::ranges::find(settings.axes, static_cast<int64_t>(axis)) - settings.axes.begin();
  if (i == count) return tabulate(operation, settings, map);
  const auto given = [&](size_t n) { return n < inputs.size() && inputs[n] != nullptr && inputs[n]->size() > 0; };
  if (operation.has("scales")) {
    map.scale = operation.get_floats("scales")[i];
  } else if (given(settings.scales_input)) {
    map.scale = double_at(*inputs[settings.scales_input], i);
  } else if (settings.aspect == Aspect::Stretch) {
    map.scale = static_cast<double>(map.output) / static_cast<double>(map.input);
  } else {
    map.scale = common_scale(settings, input, to_ints(*inputs[kSizes]));
  }
  if (settings.mapping == Mapping::Crop && given(kRoi)) {
    map.roi_start = double_at(*inputs[kRoi], i);
    map.roi_end = double_at(*inputs[kRoi], count + i);
  }
  return tabulate(operation, settings, map);
}

void resize_shapes(Inference& node) {
  expect_least_rank(node, 0, "the input", 1);
  const Settings settings(node.op, node.rank(0));
  const bool is_number = is_floating(node.dtype(0)) || is_integer(node.dtype(0));
  require(is_number || settings.mode == Mode::Nearest, "{} cannot be interpolated", node.dtype(0));
  const Dims& input = node.dims(0);
  const auto count = static_cast<int64_t>(settings.axes.size());
  const auto length = [&](size_t i) { return node.has_input(i) ? product(node.dims(i)) : Dim(0); };
  Dims output = input;
  for (const int64_t axis : settings.axes) output[axis] = Dim::unknown();
  const auto apply_scales = [&](std::span<const float> scales) {
    require(std::ssize(scales) == count, "scales must have {} values, got {}", count, scales.size());
    for (int64_t i = 0; i < count; ++i) output[settings.axes[i]] = scaled(input[settings.axes[i]], scales[i]);
  };

  if (settings.mapping == Mapping::Crop && differ(length(kRoi), 0)) {
    expect_float(node, kRoi, "roi");
    expect_dims(node, kRoi, "roi", {2 * count});
  }
  if (node.op.has("scales")) {
    apply_scales(node.op.get_floats("scales"));
  } else if (differ(length(settings.scales_input), 0)) {
    require(!differ(length(kSizes), 0), "only one of scales and sizes may be given");
    expect_dtype(node, settings.scales_input, "scales", {DType::Float32});
    if (const Tensor* scales = node.constant(settings.scales_input)) apply_scales(scales->span<float>());
  } else if (length(settings.scales_input) == 0) {
    require(node.has_input(kSizes), "one of scales and sizes must be given");
    expect_dtype(node, kSizes, "sizes", {DType::Int64});
    expect_dims(node, kSizes, "sizes", {count});
    apply_sizes(node, settings, output);
  }
  for (const int64_t axis : settings.axes) {
    require(input[axis] != 0 || !differ(output[axis], 0), "the empty {} cannot be resized to {}", input, output);
  }
  node.set_dims(0, output);
}

}  // namespace tenspeed
