#include <algorithm>

#include "ops/registry.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

/// No axis is longer, so bounds and steps can be cut to this without changing their meaning.
constexpr int64_t kBeyondAnyAxis = int64_t{1} << 57;

struct AxisSlice {
  size_t axis = 0;
  Dim first;
  Dim count;
  int64_t step = 1;
};
using Slices = SmallVector<AxisSlice, 5>;

bool is_past_the_end(const Dim& bound) { return bound.is_constant() && bound.value() >= kBeyondAnyAxis; }
bool is_before_the_start(const Dim& bound) { return bound.is_constant() && bound.value() <= -kBeyondAnyAxis; }

/// A bound of a forward slice as a position in [0, size].
Dim forward_position(const Dim& bound, const Dim& size) {
  if (bound == 0 || is_before_the_start(bound)) return 0;
  if (bound == size || is_past_the_end(bound)) return size;
  if (bound.is_nonnegative()) return min(bound, size);
  return (Dim(-1) - bound).is_nonnegative() ? max(size + bound, 0) : Dim::unknown();
}

AxisSlice slice_forward(size_t axis, const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  const Dim first = forward_position(start, size);
  const Dim last = forward_position(end, size);
  return {axis, first, ceil_div(first == 0 ? last : max(last - first, 0), step), step};
}

AxisSlice slice_backward(size_t axis, const Dim& size, const Dim& start, const Dim& end, int64_t step) {
  if ((start == -1 || is_past_the_end(start)) && is_before_the_start(end)) {
    return {axis, size - 1, ceil_div(size, -step), step};
  }
  if (!size.is_constant() || !start.is_constant() || !end.is_constant()) return {axis, 0, Dim::unknown(), step};
  const auto position = [length = size.value()](int64_t bound, int64_t lowest) {
    return std::min(std::max(bound < 0 ? bound + length : bound, lowest), length - 1);
  };
  const int64_t first = position(start.value(), 0);
  return {axis, first, ceil_div(std::max<int64_t>(first - position(end.value(), -1), 0), -step), step};
}

/// Nothing if it is not known which axes are sliced.
std::optional<Slices> slices_of(const Inference& node) {
  require(node.has_input(1) || node.op.has("starts"), "the starts are missing");
  const std::optional<Dims> starts = list_of(node, 1, "starts");
  const std::optional<Dims> ends = list_of(node, 2, "ends");
  std::optional<Shape> axes = constant_list_of(node, 3, "axes");
  std::optional<Dims> steps = list_of(node, 4);
  if (!starts || !ends || !axes || !steps) return std::nullopt;
  const size_t count = starts->size();
  if (axes->empty()) axes = first_axes(count);
  if (steps->empty()) steps->resize(count, 1);
  require(ends->size() == count && axes->size() == count && steps->size() == count,
          "starts, ends, axes and steps must have one length, got {}, {}, {} and {}", *starts, *ends, *axes, *steps);
  Slices slices;
  for (const size_t axis : resolve_axes(*axes, node.rank(0))) {
    const size_t i = slices.size();
    if (!(*steps)[i].is_constant()) {
      slices.push_back({axis, 0, Dim::unknown()});
      continue;
    }
    const int64_t step = std::clamp((*steps)[i].value(), -kBeyondAnyAxis, kBeyondAnyAxis);
    require(step != 0, "a step must not be 0, got {}", *steps);
    slices.push_back(
        (step > 0 ? slice_forward : slice_backward)(axis, node.dims(0)[axis], (*starts)[i], (*ends)[i], step));
  }
  return slices;
}

void slice_shapes(Inference& node) {
  const std::optional<Slices> slices = slices_of(node);
  if (!slices) return node.set_dims(0, unknown_dims(node.dims(0).size()));
  Dims dims = node.dims(0);
  for (const AxisSlice& slice : *slices) dims[slice.axis] = slice.count;
  node.set_dims(0, std::move(dims));

  const std::optional<Dims> elements = node.contents(0);
  if (!elements || slices->size() != 1) return;
  const AxisSlice& slice = slices->front();
  if (!slice.first.is_constant() || !slice.count.is_constant()) return;
  Dims contents;
  for (int64_t i = 0; i < slice.count.value(); ++i)
    contents.push_back((*elements)[slice.first.value() + i * slice.step]);
  node.set_contents(0, std::move(contents));
}

bool slice_view(const Inference& facts, size_t /*output*/, View& view) {
  const std::optional<Slices> slices = slices_of(facts);
  if (!slices) return false;
  for (const AxisSlice& slice : *slices) {
    view.offset += slice.first.value() * view.strides[slice.axis];
    if (slice.count != 1) view.strides[slice.axis] *= slice.step;  // a step that is never taken may be huge
  }
  return true;
}

size_t split_axis(const Inference& node) { return resolve_axis(node.op.get_int("axis", 0), node.rank(0)); }

Dims equal_parts(const Inference& node, const Dim& size) {
  const auto count = static_cast<int64_t>(node.output_count());
  require(node.op.get_int("num_outputs", count) == count, "num_outputs is {}, but the node has {} outputs",
          node.op.get_int("num_outputs", count), count);
  const bool last_may_be_shorter = node.op.opset >= 18;
  Dims parts(count, last_may_be_shorter ? ceil_div(size, count) : floor_div(size, count));
  if (last_may_be_shorter) parts.back() = size - parts.front() * (count - 1);
  return parts;
}

void split_shapes(Inference& node) {
  const size_t axis = split_axis(node);
  Dims dims = node.dims(0);
  Dims parts = list_of(node, 1, "split").value_or(unknown_dims(node.output_count()));
  if (parts.empty()) parts = equal_parts(node, dims[axis]);
  require(parts.size() == node.output_count(), "expected a size for each of {} outputs, got {}", node.output_count(),
          parts);
  require_sizes(parts, "the sizes of the parts");
  const std::optional<Dims> elements = node.contents(0);
  Dim end = 0;
  for (const Dim& part : parts) end = end + part;
  require(!differ(end, dims[axis]), "axis {} of {} cannot be split into {}", axis, dims, parts);
  const bool has_contents = elements && to_shape(parts);
  int64_t first = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    dims[axis] = parts[i];
    node.set_dims(i, dims);
    if (!has_contents) continue;
    node.set_contents(i, Dims(elements->begin() + first, elements->begin() + first + parts[i].value()));
    first += parts[i].value();
  }
}

bool split_view(const Inference& facts, size_t output, View& view) {
  const size_t axis = split_axis(facts);
  for (size_t i = 0; i < output; ++i) view.offset += facts.output(i).dims.value()[axis].value() * view.strides[axis];
  return true;
}

}  // namespace

void register_slice(OpRegistry& ops) {
  constexpr Arity kParts{1, Arity::kAny};
  ops.add("Slice", {.attributes = "starts ends axes", .shapes = slice_shapes, .view = slice_view});
  ops.add("Slice",
          {.since = 10, .inputs = {3, 5}, .shape_inputs = {1, 2, 3, 4}, .shapes = slice_shapes, .view = slice_view});
  ops.add("Split",
          {.since = 2, .outputs = kParts, .attributes = "axis split", .shapes = split_shapes, .view = split_view});
  ops.add("Split", {.since = 13,
                    .inputs = {1, 2},
                    .outputs = kParts,
                    .attributes = "axis num_outputs",
                    .shape_inputs = {1},
                    .shapes = split_shapes,
                    .view = split_view});
}

}  // namespace tenspeed
