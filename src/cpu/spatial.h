#pragma once

#include "ops/support/window_attributes.h"
#include "ops/window.h"
#include "runtime/kernel.h"

namespace tenspeed::cpu {

/// Puts axes of size 1 before the window's own, until it has `rank`.
inline Window with_rank(Window window, size_t rank) {
  while (window.input.size() < rank) {
    for (Shape* ones : {&window.input, &window.output, &window.kernel, &window.strides, &window.dilations}) {
      ones->insert(ones->begin(), 1);
    }
    for (Shape* zeros : {&window.pads_begin, &window.pads_end}) zeros->insert(zeros->begin(), 0);
  }
  return window;
}

/// The tuned convolutions multiply these by sizes and pitches, which absurd ones would overflow.
inline bool has_moderate_window(const Operation& operation) {
  constexpr int64_t kLargest = int64_t{1} << 16;
  for (const std::string_view name : {"strides", "dilations", "pads"}) {
    for (const int64_t value : operation.get_ints(name)) {
      if (value > kLargest) return false;
    }
  }
  return true;
}

inline int64_t pixel_pitch(const Operand& operand) { return tenspeed::pixel_pitch(operand.shape, operand.strides); }

}  // namespace tenspeed::cpu
