#include "stage/frame_input.h"

#include <algorithm>

#include "core/check.h"
#include "core/convert.h"
#include "session/check_feed.h"
#include "session/shape_ranges.h"
#include "tenspeed/gpu.h"

namespace tenspeed::stage {
namespace {

void require_numbers(std::string_view role, const Port& port) {
  require(port.type.kind == DeclaredType::Kind::Tensor && port.type.dtype != DType::String &&
              port.type.dtype != DType::Undefined,
          "a stage needs tensors of numbers, but {} '{}' is {}", role, port.name, port.type);
}

const Port& only_input(const Session& session) {
  std::vector<std::string> names;
  for (const Port& input : session.inputs()) names.push_back(format("'{}'", input.name));
  require(names.size() == 1, "a stage needs a model with one input, got {}",
          names.empty() ? "none" : join(names, ", "));
  require_numbers("input", session.inputs()[0]);
  for (const Port& output : session.outputs()) require_numbers("output", output);
  return session.inputs()[0];
}

Shape declared_or_usual_shape(const Port& input) {
  constexpr int64_t kImageSide = 640;
  constexpr int64_t kMostChannels = 4;
  require(input.type.shape.has_value(), "input '{}' has no declared shape, so it needs an [input_profile]", input.name);
  const std::vector<DeclaredDim>& dims = *input.type.shape;
  const auto has_channels = [&](size_t axis) { return dims[axis].size && *dims[axis].size <= kMostChannels; };
  const bool is_image = dims.size() == 4;
  const size_t first_side = is_image && has_channels(3) && !has_channels(1) ? 1 : 2;
  Shape shape;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const bool is_side = is_image && (axis == first_side || axis == first_side + 1);
    shape.push_back(dims[axis].size.value_or(is_side ? kImageSide : 1));
  }
  return shape;
}

}  // namespace

FrameInput::FrameInput(const Session& session, const Settings& settings) : port_(only_input(session)) {
  if (const std::optional<InputProfile>& profile = settings.input_profile) {
    range_ = {{profile->name.empty() ? port_.name : profile->name, profile->min, profile->opt, profile->max}};
    check_ranges(range_, session.inputs());
  }
  warmup_shape_ = range_.empty() ? declared_or_usual_shape(port_) : range_[0].usual;
  if (settings.backend != Backend::Cpu && settings.device < gpu::device_count()) gpu_ = settings.device;
}

Feed FrameInput::admit(const FramePacket& packet) const {
  const TensorView& view = packet.tensor;
  if (view.device != kOnHost && view.device != gpu_) {
    fail(ErrorCode::InvalidArgument, "input '{}' must lie on the host{}, got one on GPU {}", port_.name,
         gpu_ ? format(" or on GPU {}", *gpu_) : ", since the stage has no GPU", view.device);
  }
  require(packet.ready_event == nullptr || gpu_, "expected no ready event, since the stage has no GPU, got one");
  Feed feed{port_.name, Tensor::borrow(view.dtype, view.shape, view.data), view.device};
  check_feed(port_, feed.value);
  check_within(range_, {&feed, 1});
  const Tensor& tensor = feed.value.tensor();
  require(view.bytes == tensor.byte_size(), "input '{}' is {}, so its length must be {} bytes, got {}", port_.name,
          tensor, tensor.byte_size(), view.bytes);
  require(view.data != nullptr || view.bytes == 0, "input '{}' must have a pointer, got null", port_.name);
  const size_t alignment = std::min(size_of(view.dtype), sizeof(double));
  require(reinterpret_cast<uintptr_t>(view.data) % alignment == 0,
          "input '{}' must lie at a multiple of {} bytes, got the address {}", port_.name, alignment, view.data);
  return feed;
}

Tensor synthetic_frame(DType dtype, const Shape& shape, int device) {
  constexpr int kShades = 251;  // a prime, so that rows differ
  Tensor shades(DType::Float32, shape);
  int64_t position = 0;
  for (float& shade : shades.span<float>()) shade = static_cast<float>(position++ * 97 % kShades) / kShades;
  Tensor on_host = is_floating(dtype) ? convert(shades, dtype) : Tensor::zeros(dtype, shape);
  if (device == kOnHost) return on_host;
  Tensor frame = gpu::allocate(device, dtype, shape);
  gpu::copy(frame.raw(), device, on_host.raw(), kOnHost, frame.byte_size());
  return frame;
}

TensorView view_of(const Tensor& tensor, int device) {
  return {tensor.dtype(), tensor.shape(), tensor.raw(), tensor.byte_size(), device};
}

}  // namespace tenspeed::stage
