#pragma once

#include <algorithm>
#include <vector>

#include "core/strided.h"
#include "ops/window.h"

namespace tenspeed::cpu {

/// Points each tap of a run of output pixels at its input pixel, or at zeros.
class TapFinder {
 public:
  TapFinder(const Window& window, int64_t pitch) : window_(window), pitch_(pitch) {
    for (Shape tap(3); offsets_.empty() || next_index(tap, window.kernel);) {
      offsets_.push_back(
          pixel_offset(tap[0] * window.dilations[0], tap[1] * window.dilations[1], tap[2] * window.dilations[2]));
    }
  }

  int64_t taps() const { return std::ssize(offsets_); }

  /// About how far into the input the first `pixels` outputs read.
  int64_t reach(int64_t pixels) const {
    const Window& w = window_;
    const int64_t line = pixels / w.output[2];
    const int64_t plane = line / w.output[1];
    const int64_t z = plane / w.output[0] * w.input[0] + plane % w.output[0] * w.strides[0];
    const int64_t y = std::min(line % w.output[1] * w.strides[1], w.input[1]);
    return pixel_offset(z, y, 0) + pixels % w.output[2] * pixel_offset(0, w.strides[1], 0) / w.output[2] +
           pixel_offset(0, std::max<int64_t>(w.kernel[1] - w.pads_begin[1] - w.strides[1], 0), 0);
  }

  void find(const float* input, const float* zeros, int64_t first, int64_t count, const float** pointers) const {
    const Window& w = window_;
    for (int64_t done = 0; done < count;) {
      const int64_t line = (first + done) / w.output[2];
      const int64_t z = line / w.output[1] % w.output[0] * w.strides[0] - w.pads_begin[0];
      const int64_t y = line % w.output[1] * w.strides[1] - w.pads_begin[1];
      const int64_t image = line / w.output[1] / w.output[0];
      const bool line_is_inside = is_inside(0, z) && is_inside(1, y);
      for (int64_t column = (first + done) % w.output[2]; column < w.output[2] && done < count; ++column, ++done) {
        const int64_t x = column * w.strides[2] - w.pads_begin[2];
        const int64_t origin = pixel_offset(image * w.input[0] + z, y, x);
        if (line_is_inside && is_inside(2, x)) {
          for (const int64_t offset : offsets_) *pointers++ = input + origin + offset;
          continue;
        }
        const int64_t* offset = offsets_.data();
        for (int64_t kz = 0; kz < w.kernel[0]; ++kz) {
          for (int64_t ky = 0; ky < w.kernel[1]; ++ky) {
            const bool row_is_inside = has_tap(0, z, kz) && has_tap(1, y, ky);
            for (int64_t kx = 0; kx < w.kernel[2]; ++kx, ++offset) {
              *pointers++ = row_is_inside && has_tap(2, x, kx) ? input + (origin + *offset) : zeros;
            }
          }
        }
      }
    }
  }

 private:
  int64_t pixel_offset(int64_t z, int64_t y, int64_t x) const {
    return ((z * window_.input[1] + y) * window_.input[2] + x) * pitch_;
  }
  bool has_tap(size_t axis, int64_t start, int64_t tap) const {
    const int64_t at = start + tap * window_.dilations[axis];
    return at >= 0 && at < window_.input[axis];
  }
  bool is_inside(size_t axis, int64_t start) const {
    return start >= 0 && has_tap(axis, start, window_.kernel[axis] - 1);
  }

  Window window_;
  int64_t pitch_;
  std::vector<int64_t> offsets_;
};

}  // namespace tenspeed::cpu
