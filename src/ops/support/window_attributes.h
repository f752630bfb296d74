#pragma once

#include <cstdint>
#include <string_view>

#include "graph/operation.h"

namespace tenspeed {

/// The attributes that convolutions and pools share, checked and with their defaults. All are small enough that adding
/// a few of them to a size cannot overflow.
struct WindowAttributes {
  enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };

  WindowAttributes(const Operation& operation, size_t rank, const Shape& kernel_shape);

  bool is_same_padded() const { return auto_pad == AutoPad::SameUpper || auto_pad == AutoPad::SameLower; }
  /// The distance from a window's first element to just past its last.
  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// Shares the padding between the two ends. An odd element goes last for SAME_UPPER, and first otherwise.
  void split_padding(size_t axis, int64_t total);

  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_begin;  ///< zero if `auto_pad` is set
  Shape pads_end;
  AutoPad auto_pad = AutoPad::NotSet;
  bool ceil_mode = false;
};

/// A list attribute of `count` values, each at least `least`, which is also the default.
Shape window_attribute(const Operation& operation, std::string_view name, size_t count, int64_t least);

/// The sizes after the batch and channel axes.
template <class Sizes>
Sizes spatial(const Sizes& sizes) {
  return {sizes.begin() + 2, sizes.end()};
}

/// The reverse: `batch` and `channels`, then the spatial sizes.
template <class Sizes>
Sizes image_sizes(typename Sizes::value_type batch, typename Sizes::value_type channels, const Sizes& spatial_sizes) {
  Sizes sizes{batch, channels};
  sizes.append(spatial_sizes.begin(), spatial_sizes.end());
  return sizes;
}

}  // namespace tenspeed
