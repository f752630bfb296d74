// Operators that read an image at computed positions.

#include <algorithm>
#include <cmath>

#include "ops/registry.h"
#include "ops/support/convolve.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"
#include "ops/support/resize_axis.h"
#include "ops/support/rounding.h"
#include "ops/support/window_attributes.h"
#include "ops/window.h"

namespace tenspeed {
namespace {

enum class Filter : uint8_t { Linear, Nearest, Cubic };
enum class Padding : uint8_t { Zeros, Border, Reflection };

struct Tap {
  int64_t offset;
  double weight;
};
using Taps = SmallVector<Tap, 16>;

struct Sampler {
  Filter filter = Filter::Linear;
  Padding padding = Padding::Zeros;
  bool aligns_corners = false;

  /// The pixel that stands for a whole coordinate, or -1 for a zero.
  int64_t pixel(double x, int64_t size) const {
    const auto last = static_cast<double>(size - 1);
    if (padding == Padding::Reflection) {
      const double period = aligns_corners ? std::max(2 * last, 1.0) : 2 * last + 2;
      x -= period * std::floor(x / period);
      if (x > last) x = period - x - (aligns_corners ? 0 : 1);
    }
    if (x >= 0 && x <= last) return static_cast<int64_t>(x);
    if (padding == Padding::Zeros) return -1;
    return x > last ? size - 1 : 0;
  }

  /// Each pixel is listed once, so that a stencil is never larger than the image.
  Taps along_axis(double x, int64_t size) const {
    if (size == 0) return {};
    if (std::isnan(x)) return {{0, x}};
    // Further out, no filter reaches the image.
    if (padding != Padding::Reflection) x = std::clamp(x, -2.0, static_cast<double>(size + 1));
    if (filter == Filter::Nearest) x = std::nearbyint(x);
    const int radius = filter == Filter::Cubic ? 2 : 1;
    Taps taps;
    for (int i = 1 - radius; i <= radius; ++i) {
      const double distance = std::abs(x - std::floor(x) - i);
      const Tap tap{pixel(std::floor(x) + i, size),
                    filter == Filter::Cubic ? cubic_weight(distance, -0.75) : 1 - distance};
      if (tap.offset < 0 || tap.weight == 0) continue;
      Tap* same = std::ranges::find(taps, tap.offset, &Tap::offset);
      if (same == taps.end()) {
        taps.push_back(tap);
      } else {
        same->weight += tap.weight;
      }
    }
    return taps;
  }

  /// The pixels of one plane that make up its value at the point whose coordinates are `coordinate(axis)`.
  template <class Coordinate>
  Taps stencil(const Shape& image, const Coordinate& coordinate) const {
    Taps all{{0, 1}};
    for (size_t axis = 0; axis < image.size(); ++axis) {
      Taps wider;
      for (const Tap& inner : along_axis(coordinate(axis), image[axis])) {
        for (const Tap& outer : all)
          wider.push_back({outer.offset * image[axis] + inner.offset, outer.weight * inner.weight});
      }
      all = wider;
    }
    return all;
  }
};

double weighted_sum(const Taps& taps, const double* plane) {
  double sum = 0;
  for (const Tap& tap : taps) sum += tap.weight * plane[tap.offset];
  return sum;
}

Sampler grid_sampler(const Operation& op) {
  const size_t mode = choice_index(op, "mode", {"linear", "nearest", "cubic", "bilinear", "nearest", "bicubic"});
  return {static_cast<Filter>(mode % 3), get_choice<Padding>(op, "padding_mode", {"zeros", "border", "reflection"}),
          op.get_bool("align_corners")};
}

void grid_sample_shapes(Inference& node) {
  const bool is_number = is_floating(node.dtype(0)) || is_integer(node.dtype(0));
  require(grid_sampler(node.op).filter == Filter::Nearest || is_number, "{} cannot be interpolated", node.dtype(0));
  expect_float(node, 1, "the grid");
  expect_least_rank(node, 0, "the input", 3);
  const Dims& x = node.dims(0);
  Dims expected(x.size(), Dim::unknown());
  expected.front() = x[0];
  expected.back() = node.rank(0) - 2;
  expect_dims(node, 1, "the grid", expected);
  node.set_dims(0, image_sizes(x[0], x[1], Dims(node.dims(1).begin() + 1, node.dims(1).end() - 1)));
}

void grid_sample(Call& call) {
  const Sampler sampler = grid_sampler(call.op);
  const bool picks = sampler.filter == Filter::Nearest;
  const Tensor x = picks ? call.input(0) : convert(call.input(0), DType::Float64);
  const Tensor grid = convert(call.input(1), DType::Float64);
  Tensor y = Tensor::zeros(x.dtype(), call.output().shape());
  const Shape image = spatial(x.shape());
  const int64_t channels = x.shape()[1];
  const int64_t x_area = element_count(image);
  const int64_t y_area = element_count(spatial(y.shape()));
  for (int64_t point = 0; point < x.shape()[0] * y_area; ++point) {
    const Taps taps = sampler.stencil(image, [&](size_t axis) {
      const double unit = (grid.data<double>()[(point + 1) * image.size() - 1 - axis] + 1) / 2;
      const auto size = static_cast<double>(image[axis]);
      const double position = sampler.aligns_corners ? unit * (size - 1) : unit * size - 0.5;
      // A float32 grid that aims between two pixels must not miss by its own rounding error.
      return picks && call.input(1).dtype() != DType::Float64 ? static_cast<float>(position) : position;
    });
    const int64_t from = point / y_area * channels * x_area;
    const int64_t to = point / y_area * channels * y_area + point % y_area;
    if (picks && !taps.empty()) copy_view({channels}, x, {{x_area}, from + taps[0].offset}, y, {{y_area}, to});
    for (int64_t c = 0; c < channels && !picks; ++c) {
      y.data<double>()[to + c * y_area] = weighted_sum(taps, x.data<double>() + from + c * x_area);
    }
  }
  if (picks) return copy_all(y, call.output());
  round_into(y, call.output());
}

void affine_grid_shapes(Inference& node) {
  expect_float(node, 0, "theta");
  expect_dtype(node, 1, "size", {DType::Int64});
  expect_rank(node, 1, "size", 1);
  const std::optional<Dims> size = node.contents(1);
  if (!size) return;
  const int64_t rank = std::ssize(*size) - 2;
  require(rank == 2 || rank == 3, "size must have 4 or 5 values, got {}", *size);
  expect_dims(node, 0, "theta", {size->front(), rank, rank + 1});
  Dims grid = *size;
  grid.erase(grid.begin() + 1);
  grid.push_back(rank);
  node.set_dims(0, grid);
}

void affine_grid(Call& call) {
  const Shape& shape = call.output().shape();
  const int64_t rank = shape.back();
  const bool aligns_corners = call.op.get_bool("align_corners");
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    Shape index(shape.size(), 0);
    for (T& y : call.output().span<T>()) {
      const T* row = call.input(0).data<T>() + (index.front() * rank + index.back()) * (rank + 1);
      double sum = row[rank];
      for (int64_t i = 0; i < rank; ++i) {
        const auto position = static_cast<double>(index[rank - i]);
        const auto size = static_cast<double>(shape[rank - i]);
        sum += row[i] * (2 * (aligns_corners ? position / std::max(size - 1, 1.0) : (position + 0.5) / size) - 1);
      }
      y = static_cast<T>(sum);
      next_index(index, shape);
    }
  });
}

enum DeformInput : uint8_t { kImage, kWeights, kOffsets, kBias, kMask };

void deform_conv_shapes(Inference& node) {
  expect_same_floats(node);
  const Dims y = convolution_dims(node, kWeights);
  const int64_t offset_groups = node.op.get_int("offset_group", 1);
  divide_evenly(node.dims(kImage)[1], offset_groups, "for offset_group, the input channels");
  const Dim points = product(spatial(node.dims(kWeights))) * offset_groups;
  expect_dims(node, kOffsets, "the offsets", image_sizes(y[0], points * (node.rank(kImage) - 2), spatial(y)));
  expect_dims(node, kMask, "the mask", image_sizes(y[0], points, spatial(y)));
  expect_dims(node, kBias, "the bias", {y[1]});
  node.set_dims(0, y);
}

/// What each tap of the kernel reads, as [batch, channels, taps, output positions].
Tensor deformed_columns(const Call& call, const Window& window) {
  const Tensor x = convert(call.input(kImage), DType::Float64);
  const Tensor offsets = convert(call.input(kOffsets), DType::Float64);
  const int64_t groups = call.op.get_int("offset_group", 1);
  const int64_t channels = x.shape()[1] / groups;
  const int64_t taps = element_count(window.kernel);
  const int64_t x_area = element_count(window.input);
  const int64_t y_area = element_count(window.output);
  const size_t rank = window.input.size();
  Tensor columns(DType::Float64, {x.shape()[0], x.shape()[1], taps, y_area});
  Shape tap(rank, 0);
  Shape position(rank, 0);
  for (int64_t row = 0; row < x.shape()[0] * groups * taps; ++row, next_index(tap, window.kernel)) {
    for (int64_t i = 0; i < y_area; ++i, next_index(position, window.output)) {
      const Taps stencil = Sampler().stencil(window.input, [&](size_t axis) {
        const int64_t start = position[axis] * window.strides[axis] - window.pads_begin[axis];
        return static_cast<double>(start + tap[axis] * window.dilations[axis]) +
               offsets.data<double>()[(row * rank + axis) * y_area + i];
      });
      const double mask = call.has_input(kMask) ? double_at(call.input(kMask), row * y_area + i) : 1;
      for (int64_t plane = row / taps * channels; plane < (row / taps + 1) * channels; ++plane) {
        columns.data<double>()[(plane * taps + row % taps) * y_area + i] =
            mask * weighted_sum(stencil, x.data<double>() + plane * x_area);
      }
    }
  }
  return columns;
}

void deform_conv(Call& call) {
  const Tensor weights = convert(call.input(kWeights), DType::Float64);
  const Tensor bias = call.has_input(kBias) ? convert(call.input(kBias), DType::Float64) : Tensor();
  const Window window = resolve_window(call.op, spatial(call.input(kImage).shape()), spatial(weights.shape()));
  const Tensor columns = deformed_columns(call, window);
  const int64_t groups = call.op.get_int("group", 1);
  const ProductSize size{weights.shape()[0] / groups, weights.size() / weights.shape()[0], columns.shape()[3]};
  Tensor y(DType::Float64, call.output().shape());
  fill_with_bias(call.has_input(kBias) ? &bias : nullptr, y);
  for (int64_t part = 0; part < y.shape()[0] * groups; ++part) {
    add_product<double>(size, {weights.data<double>() + part % groups * size.rows * size.depth, size.depth},
                        {columns.data<double>() + part * size.depth * size.columns, size.columns},
                        {y.data<double>() + part * size.rows * size.columns, size.columns});
  }
  convert_into(y, call.output());
}

}  // namespace

void register_sampling(OpRegistry& ops) {
  ops.add("GridSample", {.since = 16,
                         .inputs = {2},
                         .attributes = "align_corners mode padding_mode",
                         .shapes = grid_sample_shapes,
                         .compute = grid_sample});
  ops.add("AffineGrid", {.since = 20,
                         .inputs = {2},
                         .attributes = "align_corners",
                         .shape_inputs = {1},
                         .shapes = affine_grid_shapes,
                         .compute = affine_grid,
                         .widen = true});
  ops.add("DeformConv", {.since = 19,
                         .inputs = {3, 5},
                         .attributes = "dilations group kernel_shape offset_group pads strides",
                         .shapes = deform_conv_shapes,
                         .compute = deform_conv});
}

}  // namespace tenspeed
