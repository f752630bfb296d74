#pragma once

#include <vector>

#include "cpu/spatial.h"
#include "cpu/work.h"
#include "ops/support/window_runs.h"

namespace tenspeed::cpu {

/// The windows of a pooling over up to three axes, between channels-last tensors of any type.
class PoolWindows {
 public:
  /// The part of one that is inside the input. It may be empty.
  struct Inside {
    int64_t first;
    int64_t planes;
    int64_t plane_step;
    int64_t rows;
    int64_t row_step;
    int64_t columns;
    int64_t column_step;
    float divisor;  ///< of an average
  };

  PoolWindows(const Window& window, bool counts_padding, const Operand& input, int64_t output_pitch, int threads)
      : window_(with_rank(window, 3)),
        planes_(spans_along(0, counts_padding)),
        rows_(spans_along(1, counts_padding)),
        columns_(spans_along(2, counts_padding)),
        lines_(input.shape[0] * window_.output[0] * window_.output[1]),
        pitch_(pixel_pitch(input)),
        output_pitch_(output_pitch) {
    double area = 1;
    for (const int64_t side : window_.kernel) area *= static_cast<double>(side);
    const double outputs = static_cast<double>(lines_ * window_.output[2]) * static_cast<double>(input.shape[1]);
    threads_ = threads_for(outputs * (2 * area + kCostOfElement), threads);
  }

  int threads() const { return threads_; }

  /// Calls `visit(inside, offset of the output, thread)` for each.
  template <class Visit>
  void for_each(const Visit& visit) const {
    const int64_t line_pitch = window_.input[2] * pitch_;
    const int64_t plane_pitch = window_.input[1] * line_pitch;
    parallel_ranges(threads_, lines_, [&](int64_t first, int64_t end, int thread) {
      for (int64_t line = first; line < end; ++line) {
        const int64_t sheet = line / window_.output[1];
        const Span& plane = planes_[sheet % window_.output[0]];
        const Span& row = rows_[line % window_.output[1]];
        const int64_t top =
            (sheet / window_.output[0] * window_.input[0] + plane.first) * plane_pitch + row.first * line_pitch;
        int64_t output = line * window_.output[2] * output_pitch_;
        for (const Span& column : columns_) {
          visit(Inside{top + column.first * pitch_, plane.count, plane.step * plane_pitch, row.count,
                       row.step * line_pitch, column.count, column.step * pitch_,
                       plane.divisor * row.divisor * column.divisor},
                output, thread);
          output += output_pitch_;
        }
      }
    });
  }

 private:
  struct Span {
    int64_t first;
    int64_t count;
    int64_t step;
    float divisor;
  };

  std::vector<Span> spans_along(size_t axis, bool counts_padding) const {
    std::vector<Span> spans(window_.output[axis]);
    const int64_t step = window_.dilations[axis];
    for (int64_t i = 0; i < window_.output[axis]; ++i) {
      const int64_t start = i * window_.strides[axis] - window_.pads_begin[axis];
      const StepRange inside = steps_inside(start, step, window_.kernel[axis], window_.input[axis]);
      const int64_t padded =
          std::min(window_.kernel[axis], ceil_div(window_.input[axis] + window_.pads_end[axis] - start, step));
      spans[i] = {inside.count > 0 ? start + inside.first * step : 0, inside.count, inside.count > 1 ? step : 0,
                  static_cast<float>(counts_padding ? padded : inside.count)};
    }
    return spans;
  }

  Window window_;
  std::vector<Span> planes_;
  std::vector<Span> rows_;
  std::vector<Span> columns_;
  int64_t lines_;
  int64_t pitch_;
  int64_t output_pitch_;
  int threads_ = 1;
};

}  // namespace tenspeed::cpu
