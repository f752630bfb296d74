#pragma once

#include <array>

#include "cpu/conv_algorithm.h"

namespace tenspeed::cpu {

/// The square tiles that cover the output of a 3x3 convolution, numbered through the whole batch.
class WinogradTiles {
 public:
  using Pixels = std::array<const float*, 81>;

  WinogradTiles(const ConvGeometry& geometry, const Winograd& transforms)
      : geometry_(geometry),
        transforms_(transforms),
        dilation_(geometry.window.dilations[1]),
        rows_(winograd_tiles(geometry.window.output[1], transforms.tile, dilation_)),
        columns_(winograd_tiles(geometry.window.output[2], transforms.tile, dilation_)) {}

  int64_t count() const { return geometry_.batch * rows_ * columns_; }

  /// The input of each point, with `zeros` for the padding.
  void find_pixels(int64_t tile, const float* input, const float* zeros, Pixels& pixels) const {
    const Window& window = geometry_.window;
    const int64_t height = window.input[1];
    const int64_t width = window.input[2];
    const Corner corner = corner_of(tile);
    const int64_t top = corner.y * transforms_.stride - window.pads_begin[1];
    const int64_t left = corner.x * transforms_.stride - window.pads_begin[2];
    const int64_t span = ((transforms_.tile - 1) * transforms_.stride + 3) * dilation_;
    auto* pixel = pixels.data();
    for (int64_t y = top; y < top + span; y += dilation_) {
      for (int64_t x = left; x < left + span; x += dilation_) {
        const bool is_inside = y >= 0 && y < height && x >= 0 && x < width;
        *pixel++ = is_inside ? input + ((corner.image * height + y) * width + x) * geometry_.input_pitch : zeros;
      }
    }
  }

  /// Writes so many channels of the tile's outputs, from the products at its points.
  void finish(int64_t tile, const ConvData& data, int64_t first_channel, int64_t channels, const float* points,
              int64_t point_stride) const {
    const Shape& size = geometry_.window.output;
    const int64_t pitch = geometry_.output_pitch;
    const Corner corner = corner_of(tile);
    const int64_t pixel = (corner.image * size[1] + corner.y) * size[2] + corner.x;
    const PixelPatch patch{.first = data.output + pixel * pitch + first_channel,
                           .rows = std::min(transforms_.tile, ceil_div(size[1] - corner.y, dilation_)),
                           .row_step = dilation_ * size[2] * pitch,
                           .columns = std::min(transforms_.tile, ceil_div(size[2] - corner.x, dilation_)),
                           .column_step = dilation_ * pitch,
                           .channels = channels};
    Epilogue epilogue = shifted(data.epilogue, pixel, first_channel);
    epilogue.residual_pitch *= dilation_;
    transforms_.transform_output(points, point_stride, patch, epilogue, size[2] * epilogue.residual_pitch);
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  Corner corner_of(int64_t tile) const {
    const auto start = [&](int64_t index) { return winograd_tile_start(index, transforms_.tile, dilation_); };
    return {tile / columns_ / rows_, start(tile / columns_ % rows_), start(tile % columns_)};
  }

  ConvGeometry geometry_;
  const Winograd& transforms_;
  int64_t dilation_;
  int64_t rows_;
  int64_t columns_;
};

}  // namespace tenspeed::cpu
