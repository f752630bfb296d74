#pragma once

#include "cpu/conv_algorithm.h"
#include "cpu/kernels/quantized_kernels.h"

namespace tenspeed::cpu {

/// The left side of a convolution as a matrix: for each output pixel, the channels-last bytes under its window.
class PatchRows {
 public:
  /// The window has three axes. `channels` are those of one group.
  PatchRows(const Window& window, int64_t channels, int64_t pixel_pitch);

  /// Whether the rows are the pixels themselves.
  bool are_pixels() const { return are_pixels_; }
  int64_t channels() const { return channels_; }
  /// Each byte is combined with `flip` by exclusive or, but the padding is not.
  void gather(const QuantizedKernels& kernels, const uint8_t* input, int64_t first, int64_t count, uint8_t flip,
              uint8_t padding, RowsOf<uint8_t> target) const;

 private:
  /// The outputs for which a run of kernel columns is inside the input.
  struct Inside {
    int64_t first;
    int64_t end;
  };
  struct Line;

  void gather_line(const Line& line, int64_t first, int64_t end) const;

  SlidingAxis z_;
  SlidingAxis y_;
  SlidingAxis x_;
  int64_t channels_;
  int64_t pitch_;
  bool are_pixels_;
  std::vector<Inside> inside_;  // for each kernel column
  Inside whole_ = {};           // where a kernel row is one run of memory
};

}  // namespace tenspeed::cpu
