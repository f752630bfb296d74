// The operators that join or repeat tensors.

#include "ops/registry.h"
#include "ops/support/elements.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

size_t concat_axis(const Operation& operation, int64_t rank) {
  return resolve_axis(operation.opset < 4 ? operation.get_int("axis", 1) : operation.get_int("axis"), rank);
}

/// The dims that the inputs share, but for the joined axis. As in ONNX Runtime, an input that adds nothing along that
/// axis may have any other sizes: an empty key-value cache is often fed with a batch of one.
Dims shared_dims(const Inference& node, size_t joined) {
  bool some_add = false;
  for (size_t i = 0; i < node.input_count(); ++i) some_add |= differ(node.dims(i)[joined], 0);
  std::optional<Dims> shared;
  for (size_t i = 0; i < node.input_count(); ++i) {
    const Dims& other = node.dims(i);
    if (some_add && !differ(other[joined], 0)) continue;
    if (!shared) shared = other;
    Dims& dims = *shared;
    const bool must_fit = some_add || (dims[joined] == 0 && other[joined] == 0);
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (axis == joined || dims[axis] == other[axis]) continue;
      require(!must_fit || !differ(dims[axis], other[axis]), "input {} may differ from {} only on axis {}, got {}", i,
              dims, joined, other);
      dims[axis] = some_add ? merge_equal(dims[axis], other[axis]) : Dim::unknown();
    }
  }
  return shared.value();
}

void concat_shapes(Inference& node) {
  require_same_dtype(node);
  const size_t joined = concat_axis(node.op, node.rank(0));
  Dim length = 0;
  for (size_t i = 0; i < node.input_count(); ++i) {
    require(node.rank(i) == node.rank(0), "input {} may differ from {} only on axis {}, got {}", i, node.dims(0),
            joined, node.dims(i));
    length = length + node.dims(i)[joined];
  }
  Dims dims = shared_dims(node, joined);
  dims[joined] = length;
  node.set_dims(0, std::move(dims));

  Dims contents;
  for (size_t i = 0; i < node.input_count(); ++i) {
    const std::optional<Dims> part = node.contents(i);
    if (!part || std::ssize(contents) > kMostTrackedElements) return;
    contents.append(part->begin(), part->end());
  }
  node.set_contents(0, std::move(contents));
}

void concat(Call& call) {
  const size_t axis = concat_axis(call.op, call.output().rank());
  int64_t first = 0;
  for (size_t i = 0; i < call.input_count(); ++i) {
    place_part(call.input(i), call.output(), axis, first);
    first += call.input(i).shape()[axis];
  }
}

/// Gives the output, whose dims are set, the contents of input 0 over and over.
void repeat_contents(Inference& node) {
  const std::optional<Dims> elements = node.contents(0);
  const Dims& dims = node.output(0).dims.value();
  if (!elements || elements->empty() || dims.size() > 1) return;
  const Dim length = product(dims);
  if (!length.is_constant() || length.value() > kMostTrackedElements) return;
  Dims contents;
  for (int64_t i = 0; i < length.value(); ++i) contents.push_back((*elements)[i % elements->size()]);
  node.set_contents(0, std::move(contents));
}

void expand_shapes(Inference& node) {
  const std::optional<Dims> target = list_of(node, 1);
  if (!target) return;
  require_sizes(*target, "the shape");
  node.set_dims(0, broadcast(node.dims(0), *target));
  repeat_contents(node);
}

bool expand_view(const Inference& facts, size_t /*output*/, View& view) {
  view.strides =
      broadcast_strides(to_shape(facts.dims(0)).value(), view.strides, to_shape(facts.output(0).dims.value()).value());
  return true;
}

void tile_shapes(Inference& node) {
  Dims dims = node.dims(0);
  const Dims repeats = list_of(node, 1).value_or(unknown_dims(dims.size()));
  require(repeats.size() == dims.size(), "expected a repeat for each axis of {}, got {}", dims, repeats);
  require_sizes(repeats, "the repeats");
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = dims[axis] * repeats[axis];
  node.set_dims(0, std::move(dims));
  repeat_contents(node);
}

void tile(Call& call) {
  const Tensor& x = call.input(0);
  Tensor& y = call.output();
  // Each axis of the output is two: the repeats, which do not move in the input, and the input's own.
  const Strides strides = dense_strides(x.shape());
  Shape box;
  View from;
  const auto add_axis = [&](int64_t size, int64_t stride) {
    if (size == 1) return;
    if (!box.empty() && from.strides.back() == size * stride) {
      box.back() *= size;
      from.strides.back() = stride;
    } else {
      box.push_back(size);
      from.strides.push_back(stride);
    }
  };
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    add_axis(y.shape()[axis] / x.shape()[axis], 0);
    add_axis(x.shape()[axis], strides[axis]);
  }
  copy_view(box, x, from, y, {dense_strides(box)});
}

}  // namespace

void register_concat(OpRegistry& ops) {
  ops.add("Concat", {.inputs = {1, Arity::kAny}, .attributes = "axis", .shapes = concat_shapes, .compute = concat});
  ops.add("Expand", {.since = 8, .inputs = {2}, .shape_inputs = {1}, .shapes = expand_shapes, .view = expand_view});
  ops.add("Tile", {.since = 6, .inputs = {2}, .shape_inputs = {1}, .shapes = tile_shapes, .compute = tile});
}

}  // namespace tenspeed
