// The operators that keep the elements in their order.

#include <algorithm>

#include "ops/registry.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

bool reshaped_view(const Inference& facts, size_t /*output*/, View& view) {
  std::optional<Strides> strides =
      reshape_strides(to_shape(facts.dims(0)).value(), view.strides, to_shape(facts.output(0).dims.value()).value());
  if (strides) view.strides = std::move(*strides);
  return strides.has_value();
}

void set_reshaped(Inference& node, Dims dims) {
  node.set_dims(0, std::move(dims));
  keep_contents(node);
}

/// Whether `b` is zero in every run in which `a` is. Both are symbolic.
bool is_zero_with(const Dim& a, const Dim& b) {
  const Dim ratio = floor_div(a, b);
  return floor_div(b, a) * a == b || (ratio.is_constant() && ratio * b == a);
}

/// The size that a symbolic entry of the target asks for. At run time it might be -1, or a 0 that copies `input[axis]`.
Dim symbolic_size(const Dim& entry, const Dims& input, size_t axis, bool zero_copies) {
  const bool is_size = entry.is_nonnegative() || std::ranges::find(input, entry) != input.end();
  if (!is_size) return Dim::unknown();
  if (!zero_copies || axis >= input.size() || differ(entry, 0)) return entry;
  const Dim& copied = input[axis];
  if (copied.is_unknown()) return copied;
  if (!copied.is_constant() && is_zero_with(entry, copied)) return entry;
  // Either of the two, but the same for all nodes that have this choice.
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  return Dim::size_symbol(entry.hash() * kOddMultiplier + copied.hash());
}

void reshape_shapes(Inference& node) {
  const Dims& input = node.dims(0);
  const std::optional<Dims> target = list_of(node, 1, "shape");
  if (!target) return;
  const bool zero_copies = !node.op.get_bool("allowzero");
  Dims dims = *target;
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    Dim& dim = dims[axis];
    if (!dim.is_constant()) {
      dim = symbolic_size(dim, input, axis, zero_copies);
    } else if (dim == 0 && zero_copies) {
      require(axis < input.size(), "the shape {} copies axis {}, which the input {} lacks", *target, axis, input);
      dim = input[axis];
    } else if (dim.value() < 0) {
      require(dim == -1 && !inferred, "a shape may have one -1 and no other negative size, got {}", *target);
      inferred = axis;
    }
  }
  if (!inferred) {
    require(!differ(product(input), product(dims)), "the input {} cannot be reshaped to {}", input, *target);
    return set_reshaped(node, std::move(dims));
  }
  // Axes that stay as they are cancel first. With allowzero even empty ones do, as in ONNX Runtime.
  Dim total = 1;
  Dim given = 1;
  bool more_may_cancel = false;
  for (size_t axis = 0; axis < std::max(input.size(), dims.size()); ++axis) {
    const bool has_both = axis < input.size() && axis < dims.size();
    if (has_both && input[axis] == dims[axis] && !(zero_copies && dims[axis] == 0)) continue;
    more_may_cancel |= !zero_copies && has_both && !differ(input[axis], 0) && !differ(dims[axis], 0);
    if (axis < input.size()) total = total * input[axis];
    if (axis < dims.size() && axis != *inferred) given = given * dims[axis];
  }
  require(given != 0, "the -1 of the shape {} could be any size for the input {}", *target, input);
  require(!total.is_constant() || !given.is_constant() || total.value() % given.value() == 0,
          "the input {} cannot be reshaped to {}", input, *target);
  dims[*inferred] = more_may_cancel ? Dim::unknown() : floor_div(total, given);
  set_reshaped(node, std::move(dims));
}

void flatten_shapes(Inference& node) {
  const Dims& dims = node.dims(0);
  const int64_t given = node.op.get_int("axis", 1);
  const size_t axis = given == node.rank(0) ? dims.size() : resolve_axis(given, node.rank(0));
  node.set_dims(0, {product(dims, 0, axis), product(dims, axis, dims.size())});
}

void squeeze_shapes(Inference& node) {
  const Dims& input = node.dims(0);
  const std::optional<Dims> list = list_of(node, 1, "axes");
  if (!list) return;
  require(list->size() <= input.size(), "the input {} has fewer axes than {}", input, *list);
  const std::optional<Shape> axes = to_shape(*list);
  if (!axes) return set_reshaped(node, unknown_dims(input.size() - list->size()));
  SmallVector<bool, 16> dropped(input.size(), false);
  for (const int64_t axis : resolve_axes(*axes, node.rank(0))) {
    require(!differ(input[axis], 1), "axis {} of {} must have size 1", axis, input);
    dropped[axis] = true;
  }
  Dims dims;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (dropped[axis] || (axes->empty() && input[axis] == 1)) continue;
    if (axes->empty() && !differ(input[axis], 1)) return;  // the rank depends on this size
    dims.push_back(input[axis]);
  }
  set_reshaped(node, std::move(dims));
}

void unsqueeze_shapes(Inference& node) {
  require(node.has_input(1) || node.op.has("axes"), "the axes are missing");
  const std::optional<Dims> list = list_of(node, 1, "axes");
  if (!list) return;
  Dims dims = unknown_dims(node.dims(0).size() + list->size());
  if (const std::optional<Shape> axes = to_shape(*list)) {
    for (const int64_t axis : resolve_axes(*axes, std::ssize(dims))) dims[axis] = 1;
    const Dim* next = node.dims(0).begin();
    for (Dim& dim : dims) {
      if (dim.is_unknown()) dim = *next++;
    }
  }
  set_reshaped(node, std::move(dims));
}

}  // namespace

void register_reshape(OpRegistry& ops) {
  ops.add("Identity", {.shapes = [](Inference& node) { set_reshaped(node, node.dims(0)); },
                       .view = [](const Inference&, size_t, View&) { return true; }});
  ops.add("Reshape", {.attributes = "shape", .shapes = reshape_shapes, .view = reshaped_view});
  ops.add("Reshape", {.since = 5,
                      .inputs = {2},
                      .attributes = "allowzero",
                      .shape_inputs = {1},
                      .shapes = reshape_shapes,
                      .view = reshaped_view});
  ops.add("Flatten", {.attributes = "axis", .shapes = flatten_shapes, .view = reshaped_view});
  ops.add("Squeeze", {.attributes = "axes", .shapes = squeeze_shapes, .view = reshaped_view});
  ops.add("Squeeze",
          {.since = 13, .inputs = {1, 2}, .shape_inputs = {1}, .shapes = squeeze_shapes, .view = reshaped_view});
  ops.add("Unsqueeze", {.attributes = "axes", .shapes = unsqueeze_shapes, .view = reshaped_view});
  ops.add("Unsqueeze",
          {.since = 13, .inputs = {2}, .shape_inputs = {1}, .shapes = unsqueeze_shapes, .view = reshaped_view});
}

}  // namespace tenspeed
