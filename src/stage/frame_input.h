#pragma once

#include <optional>
#include <vector>

#include "runtime/provider.h"
#include "tenspeed/stage.h"

namespace tenspeed::stage {

/// The model's one input, and the frames that it takes.
class FrameInput {
 public:
  /// Throws unless the model suits a stage, and the profile the model.
  FrameInput(const Session& session, const Settings& settings);

  const Port& port() const { return port_; }
  const Shape& warmup_shape() const { return warmup_shape_; }
  /// The GPU on which frames may lie and have their events, if there is one.
  const std::optional<int>& gpu() const { return gpu_; }

  /// The frame's tensor, in place. Throws if the frame does not fit.
  Feed admit(const FramePacket& packet) const;

 private:
  Port port_;
  std::vector<ShapeRange> range_;  // the profile, or none
  Shape warmup_shape_;
  std::optional<int> gpu_;
};

/// Like a picture's, its numbers lie between 0 and 1.
Tensor synthetic_frame(DType dtype, const Shape& shape, int device);

TensorView view_of(const Tensor& tensor, int device);

}  // namespace tenspeed::stage
