#pragma once

#include "core/strided.h"

namespace tenspeed {

/// What a kernel demands of a tensor's strides. The shape always stays the one that ONNX gives it.
enum class Layout : uint8_t {
  Dense,         ///< row-major without gaps
  Rows,          ///< the last axis is dense, and the rows are evenly spaced
  InnerDense,    ///< the last axis is dense; for an output, the others get the order that they have in input 0
  ChannelsLast,  ///< axis 1 is dense, and the pixels are evenly spaced across the other axes in their order
  Any,           ///< for an output, the axes get the order that they have in the largest input
};

bool satisfies(Layout layout, const Shape& shape, const Strides& strides);

/// Strides without gaps that satisfy the layout.
Strides packed_strides(Layout layout, const Shape& shape);

/// Strides without gaps for `shape`, with the axes in the order that they have in the model, which has the same rank.
Strides packed_strides_like(const Shape& shape, const Shape& model_shape, const Strides& model_strides);

/// The distance between rows of a tensor that satisfies Rows.
int64_t row_pitch(const Shape& shape, const Strides& strides);
/// The distance between pixels of a tensor that satisfies ChannelsLast.
int64_t pixel_pitch(const Shape& shape, const Strides& strides);

/// Whether both place every element alike.
bool same_placement(const Shape& shape, const Strides& a, const Strides& b);

}  // namespace tenspeed
