#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/memory_limit.h"
#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/window_attributes.h"

namespace tenspeed {
namespace {

// Bound the work that one absurd box or attribute can ask for.
constexpr int64_t kMostSamplingRatio = 1024;
constexpr double kMostSamplesPerBin = 65536;

bool takes_maximum(const Operation& op) { return choice_index(op, "mode", {"avg", "max"}) == 1; }

bool shifts_by_half(const Operation& op) {
  return choice_index(op, "coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0 && op.opset >= 16;
}

void roi_align_shapes(Inference& node) {
  expect_same_floats(node, 1);
  expect_dtype(node, 2, "batch_indices", {DType::Int64});
  expect_rank(node, 0, "the input", 4);
  expect_dims(node, 1, "rois", {Dim::unknown(), 4});
  expect_dims(node, 2, "batch_indices", {node.dims(1)[0]});
  takes_maximum(node.op);
  shifts_by_half(node.op);
  const int64_t ratio = node.op.get_int("sampling_ratio", 0);
  require(ratio <= kMostSamplingRatio, "sampling_ratio must be at most {}, got {}", kMostSamplingRatio, ratio);
  const int64_t height = node.op.get_int("output_height", 1);
  const int64_t width = node.op.get_int("output_width", 1);
  require(height > 0 && width > 0, "the output's size must be positive, got {} by {}", height, width);
  node.set_dims(0, {node.dims(1)[0], node.dims(0)[1], height, width});
}

/// A sample between two pixels of one axis.
struct Between {
  int64_t pixels[2];
  double weights[2];
};

/// One bin's samples along one axis. Those outside the image count, but as zeros.
struct BinSamples {
  std::vector<Between> inside;
  int64_t count = 0;
};

/// Positions are in the input's precision, as in other engines: one on the image's edge counts or not by its last bit.
template <class T>
std::vector<BinSamples> sample_axis(const Operation& op, T from, T to, int64_t bins, int64_t size) {
  const T scale = op.get_float("spatial_scale", 1);
  const T shift = shifts_by_half(op) ? 0.5 : 0;
  const T start = from * scale - shift;
  const T extent = to * scale - shift - start;
  const T bin_size = (shifts_by_half(op) ? extent : std::max<T>(extent, 1)) / static_cast<T>(bins);
  const int64_t ratio = op.get_int("sampling_ratio", 0);
  const T count = ratio > 0 ? static_cast<T>(ratio) : std::max<T>(std::ceil(bin_size), 0);
  require(count <= kMostSamplesPerBin, "the region from {} to {} is too large", from, to);
  require_memory(bins, sizeof(BinSamples) + static_cast<size_t>(count) * sizeof(Between));
  std::vector<BinSamples> samples(bins, {{}, static_cast<int64_t>(count)});
  for (int64_t bin = 0; bin < bins && size > 0; ++bin) {
    for (int64_t i = 0; i < samples[bin].count; ++i) {
      double x = start + static_cast<T>(bin) * bin_size + (static_cast<T>(i) + T{0.5}) * bin_size / count;
      if (!(x >= -1 && x <= static_cast<double>(size))) continue;
      x = std::clamp(x, 0.0, static_cast<double>(size - 1));
      const auto low = static_cast<int64_t>(x);
      const double fraction = x - std::floor(x);
      samples[bin].inside.push_back({{low, std::min(low + 1, size - 1)}, {1 - fraction, fraction}});
    }
  }
  return samples;
}

/// The maximum is that of the weighted corners, not of the interpolated values, as in ONNX's reference.
template <class T>
double pool_bin(const T* plane, int64_t width, const BinSamples& rows, const BinSamples& columns, bool maximum) {
  const int64_t count = rows.count * columns.count;
  const bool has_zeros = count == 0 || std::ssize(rows.inside) * std::ssize(columns.inside) < count;
  double result = maximum && !has_zeros ? -std::numeric_limits<double>::infinity() : 0;
  for (const Between& y : rows.inside) {
    for (const Between& x : columns.inside) {
      for (int corner = 0; corner < 4; ++corner) {
        const double term =
            y.weights[corner / 2] * x.weights[corner % 2] * plane[y.pixels[corner / 2] * width + x.pixels[corner % 2]];
        result = maximum ? std::max(result, term) : result + term / static_cast<double>(count);
      }
    }
  }
  return result;
}

/// The offset of an image of the batch.
int64_t image_offset(const Shape& x, double index) {
  require(index >= 0 && index < static_cast<double>(x[0]), "a batch index must be between 0 and {}, got {}", x[0] - 1,
          index);
  return static_cast<int64_t>(index) * x[1] * x[2] * x[3];
}

void roi_align(Call& call) {
  const Shape& x = call.input(0).shape();
  const Shape& y = call.output().shape();
  const bool maximum = takes_maximum(call.op);
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    T* next = call.output().data<T>();
    for (int64_t region = 0; region < y[0]; ++region) {
      const T* box = call.input(1).data<T>() + 4 * region;
      const T* plane = call.input(0).data<T>() + image_offset(x, double_at(call.input(2), region));
      const std::vector<BinSamples> rows = sample_axis(call.op, box[1], box[3], y[2], x[2]);
      const std::vector<BinSamples> columns = sample_axis(call.op, box[0], box[2], y[3], x[3]);
      for (int64_t c = 0; c < x[1]; ++c, plane += x[2] * x[3]) {
        for (const BinSamples& row : rows) {
          for (const BinSamples& column : columns)
            *next++ = static_cast<T>(pool_bin(plane, x[3], row, column, maximum));
        }
      }
    }
  });
}

void max_roi_pool_shapes(Inference& node) {
  expect_same_floats(node);
  expect_rank(node, 0, "the input", 4);
  expect_dims(node, 1, "rois", {Dim::unknown(), 5});
  require(node.op.has("pooled_shape"), "pooled_shape is missing");
  node.set_dims(
      0, image_sizes(node.dims(1)[0], node.dims(0)[1], to_dims(window_attribute(node.op, "pooled_shape", 2, 1))));
}

/// The pixels of one bin along one axis, as a half-open range.
std::pair<int64_t, int64_t> bin_pixels(float from, float to, int64_t bin, int64_t bins, int64_t size) {
  const float start = std::round(from);
  const float bin_size = std::max(std::round(to) - start + 1, 1.0F) / static_cast<float>(bins);
  const auto inside = [&](double x) {
    return x > 0 ? static_cast<int64_t>(std::min(x, static_cast<double>(size))) : 0;
  };
  return {inside(start + std::floor(static_cast<float>(bin) * bin_size)),
          inside(start + std::ceil(static_cast<float>(bin + 1) * bin_size))};
}

void max_roi_pool(Call& call) {
  const Shape& x = call.input(0).shape();
  const Shape& y = call.output().shape();
  const float scale = call.op.get_float("spatial_scale", 1);
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    Shape index(4, 0);
    for (T& largest : call.output().span<T>()) {
      const T* region = call.input(1).data<T>() + 5 * index[0];
      const T* plane = call.input(0).data<T>() + image_offset(x, region[0]) + index[1] * x[2] * x[3];
      const auto corner = [&](int i) { return static_cast<float>(region[i]) * scale; };
      const auto [top, bottom] = bin_pixels(corner(2), corner(4), index[2], y[2], x[2]);
      const auto [left, right] = bin_pixels(corner(1), corner(3), index[3], y[3], x[3]);
      largest = top < bottom && left < right ? plane[top * x[3] + left] : 0;
      for (int64_t row = top; row < bottom; ++row) {
        for (int64_t column = left; column < right; ++column) largest = std::max(largest, plane[row * x[3] + column]);
      }
      next_index(index, y);
    }
  });
}

}  // namespace

void register_region_pooling(OpRegistry& ops) {
  ops.add("RoiAlign",
          {.since = 10,
           .inputs = {3},
           .attributes = "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
           .shapes = roi_align_shapes,
           .compute = roi_align,
           .widen = true});
  ops.add("MaxRoiPool", {.inputs = {2},
                         .attributes = "pooled_shape spatial_scale",
                         .shapes = max_roi_pool_shapes,
                         .compute = max_roi_pool,
                         .widen = true});
}

}  // namespace tenspeed
