// Operators that rearrange elements, or fill a tensor with one.

#include <cstring>

#include "cuda/lowering/recipe.h"
#include "ops/inference.h"

namespace tenspeed::cuda {
namespace {

Recipe concat(const Node& node, CudaDevice& device) {
  const int64_t given_axis = node.operation.get_int("axis", 1);
  const auto prepare = [&device, given_axis](const Arrays& arrays) {
    const Array& output = arrays.output();
    const size_t axis = resolve_axis(given_axis, static_cast<int64_t>(output.rank()));
    std::vector<Launch> copies;
    int64_t first = 0;
    for (const Array& input : arrays.inputs) {
      if (input.size() == 0) continue;
      const Array part = output.shifted(first * output.strides[axis]).seen_as(input.shape, output.strides);
      first += input.shape[axis];
      Launch& copy = copies.emplace_back(copy_launch(device, input, part));
      copy.run = [run = std::move(copy.run), from = input.place, to = part.place](const Frame& frame) {
        if (from.in(frame) != to.in(frame)) run(frame);
      };
    }
    return in_sequence(std::move(copies));
  };
  return {.name = "concat", .prepare = prepare, .concat_axis = given_axis};
}

Launch tile(CudaDevice& device, const Arrays& arrays) {
  const Array& x = arrays.input(0);
  const Array& y = arrays.output();
  Shape box;
  Strides from;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    for (const int64_t size : {y.shape[axis] / x.shape[axis], x.shape[axis]}) box.push_back(size);
    for (const int64_t stride : {int64_t{0}, x.strides[axis]}) from.push_back(stride);
  }
  return copy_launch(device, x.seen_as(box, from), y.reshaped(box));
}

Recipe blocks(const Operation& op, CudaDevice& device) {
  const int64_t side = op.get_int("blocksize");
  const bool has_channels_outermost = op.get_string("mode", "DCR") == "CRD";
  const auto prepare = [&device, side, has_channels_outermost, deepens = op.is("SpaceToDepth")](const Arrays& arrays) {
    const Array& deep = deepens ? arrays.output() : arrays.input(0);
    const Array& wide = deepens ? arrays.input(0) : arrays.output();
    const Shape box{wide.shape[0], wide.shape[1], deep.shape[2], side, deep.shape[3], side};
    const Strides& steps = deep.strides;
    const int64_t in_block = has_channels_outermost ? steps[1] : steps[1] * box[1];
    const Array deep_view = deep.seen_as(box, {steps[0], has_channels_outermost ? steps[1] * side * side : steps[1],
                                               steps[2], in_block * side, steps[3], in_block});
    return deepens ? copy_launch(device, wide.reshaped(box), deep_view)
                   : copy_launch(device, deep_view, wide.reshaped(box));
  };
  return {.name = "copy", .prepare = prepare};
}

Recipe fill(const Operation& op, CudaDevice& device) {
  int64_t bits = 0;
  if (op.has("value") && op.get_tensor("value").size() == 1)
    std::memcpy(&bits, op.get_tensor("value").raw(), op.get_tensor("value").byte_size());
  const auto prepare = [&device, bits](const Arrays& arrays) {
    return Map(device, arrays.output().shape).result(arrays.output().as_bits()).number(bits).launch("y = n0;");
  };
  return {.name = "fill", .prepare = prepare, .output_layout = Layout::Dense};
}

Recipe triangle(const Operation& op, CudaDevice& device) {
  const auto prepare = [&device, upper = op.get_bool("upper", true)](const Arrays& arrays) {
    const Array& y = arrays.output();
    return Map(device, y.shape)
        .result(y.as_bits())
        .value(arrays.input(0).as_bits())
        .value(arrays.input(1).seen_as({}, {}).broadcast_to(y.shape))
        .position(y.rank() - 2)
        .position(y.rank() - 1)
        .launch(format("y = i4 - i3 {} static_cast<Offset>(x2) ? x1 : 0;", upper ? ">=" : "<="));
  };
  return {.name = "triangle", .prepare = prepare};
}

}  // namespace

std::optional<Recipe> lower_movement(const Node& node, const Lowering& lowering) {
  const Operation& op = node.operation;
  CudaDevice& device = lowering.device;
  // The planner makes these by strides alone.
  if (is_one_of(node,
                {"Expand", "Flatten", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"}))
    return Recipe{.name = "view"};
  if (op.is("Concat")) return concat(node, device);
  if (op.is("Tile")) return Recipe{"copy", [&device](const Arrays& arrays) { return tile(device, arrays); }};
  if (op.is("DepthToSpace") || op.is("SpaceToDepth")) return blocks(op, device);
  if (op.is("ConstantOfShape")) return fill(op, device);
  return op.is("Trilu") ? std::optional(triangle(op, device)) : std::nullopt;
}

}  // namespace tenspeed::cuda
