#pragma once

#include "graph/dim.h"
#include "graph/operation.h"

namespace tenspeed {

/// How a convolution or a pooling window moves. Each field has an entry for each spatial axis.
struct Window {
  Shape input;
  Shape output;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_begin;
  Shape pads_end;  ///< as the attributes give them: with ceil_mode, the last window may reach further
};

/// Resolves strides, dilations, pads, auto_pad and ceil_mode for the spatial sizes given. Throws if they are invalid.
Window resolve_window(const Operation& operation, const Shape& input, const Shape& kernel);

/// The output's spatial dims by the same rules, for input dims that may be symbolic.
Dims window_output_dims(const Operation& operation, const Dims& input, const Shape& kernel);

}  // namespace tenspeed
