#pragma once

#include <algorithm>
#include <cstdint>

#include "core/check.h"
#include "core/strided.h"
#include "ops/window.h"

namespace tenspeed {

struct StepRange {
  int64_t first;
  int64_t count;
};

/// Those `i` in [0, steps) for which `start + i * step` lies in [0, size).
inline StepRange steps_inside(int64_t start, int64_t step, int64_t steps, int64_t size) {
  const int64_t first = start < 0 ? ceil_div(-start, step) : 0;
  const int64_t end = start < size ? std::min(ceil_div(size - start, step), steps) : 0;
  return first < end ? StepRange{first, end - first} : StepRange{0, 0};
}

/// Neighbouring windows in one row, for which one element of the kernel falls inside the input.
struct WindowRun {
  int64_t tap;     ///< the element's offset in the kernel
  int64_t input;   ///< where it falls for the first window; the others follow at the last axis's stride
  int64_t output;  ///< the first window's offset in the output
  int64_t length;
};

/// Visits every run of one plane.
template <class Visit>
void for_each_run(const Window& window, const Visit& visit) {
  const size_t rank = window.input.size();
  const Strides input_strides = dense_strides(window.input);
  const Strides output_strides = dense_strides(window.output);
  Strides input_steps(rank);
  Shape tap(rank, 0);
  int64_t tap_offset = 0;
  do {
    WindowRun first{.tap = tap_offset++};
    Shape counts(rank);
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t start = tap[axis] * window.dilations[axis] - window.pads_begin[axis];
      const StepRange inside = steps_inside(start, window.strides[axis], window.output[axis], window.input[axis]);
      if (inside.count == 0) break;
      counts[axis] = inside.count;
      input_steps[axis] = inside.count > 1 ? window.strides[axis] * input_strides[axis] : 0;
      first.input += (start + inside.first * window.strides[axis]) * input_strides[axis];
      first.output += inside.first * output_strides[axis];
    }
    const int64_t length = counts.back();
    if (length == 0) continue;
    Shape row(rank - 1, 0);
    do {
      visit(WindowRun{first.tap, first.input + offset_of(row, input_steps),
                      first.output + offset_of(row, output_strides), length});
    } while (next_index(row, counts));
  } while (next_index(tap, window.kernel));
}

}  // namespace tenspeed
