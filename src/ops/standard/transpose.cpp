// The operators that permute axes.

#include <algorithm>

#include "ops/registry.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

Shape permutation_of(const Inference& node) {
  if (!node.op.has("perm")) {
    Shape reversed = first_axes(node.dims(0).size());
    std::ranges::reverse(reversed);
    return reversed;
  }
  const std::span<const int64_t> given = node.op.get_ints("perm");
  Shape permutation(given.begin(), given.end());
  const bool fits = std::ssize(given) == node.rank(0) && std::ranges::all_of(given, [](int64_t a) { return a >= 0; });
  require(fits, "perm must be a permutation of the axes of {}, got {}", node.dims(0), permutation);
  return resolve_axes(std::move(permutation), node.rank(0));
}

template <class List>
List permuted(const List& list, const Shape& permutation) {
  List result;
  for (const int64_t axis : permutation) result.push_back(list[axis]);
  return result;
}

void transpose_shapes(Inference& node) { node.set_dims(0, permuted(node.dims(0), permutation_of(node))); }

bool transpose_view(const Inference& facts, size_t /*output*/, View& view) {
  view.strides = permuted(view.strides, permutation_of(facts));
  return true;
}

bool is_depth_first(const Operation& operation) { return choice_index(operation, "mode", {"DCR", "CRD"}) == 0; }

int64_t checked_block_size(const Inference& node) {
  expect_rank(node, 0, "the input", 4);
  is_depth_first(node.op);
  const int64_t block = node.op.get_int("blocksize");
  require(block > 0, "blocksize must be positive, got {}", block);
  return block;
}

void depth_to_space_shapes(Inference& node) {
  const int64_t block = checked_block_size(node);
  const Dims& x = node.dims(0);
  node.set_dims(
      0, {x[0], divide_evenly(x[1], checked_multiply(block, block), "the channels"), x[2] * block, x[3] * block});
}

void space_to_depth_shapes(Inference& node) {
  const int64_t block = checked_block_size(node);
  const Dims& x = node.dims(0);
  node.set_dims(0, {x[0], x[1] * block * block, divide_evenly(x[2], block, "the height"),
                    divide_evenly(x[3], block, "the width")});
}

/// Both layouts as views of one box: [batch, channel, row, row in block, column in block, column].
struct BlockViews {
  BlockViews(const Operation& operation, const Shape& deep_shape) {
    const int64_t block = operation.get_int("blocksize");
    const int64_t channels = deep_shape[1] / (block * block);
    const int64_t width = deep_shape[3];
    const int64_t plane = deep_shape[2] * width;
    const int64_t image = deep_shape[1] * plane;
    const int64_t channel_stride = is_depth_first(operation) ? plane : block * block * plane;
    const int64_t block_stride = is_depth_first(operation) ? channels * plane : plane;
    box = {deep_shape[0], channels, deep_shape[2], block, block, width};
    deep.strides = {image, channel_stride, width, block * block_stride, block_stride, 1};
    wide.strides = {image, block * block * plane, block * block * width, block * width, 1, block};
  }

  Shape box;
  View deep;
  View wide;
};

void depth_to_space(Call& call) {
  const BlockViews views(call.op, call.input(0).shape());
  copy_view(views.box, call.input(0), views.deep, call.output(), views.wide);
}

void space_to_depth(Call& call) {
  const BlockViews views(call.op, call.output().shape());
  copy_view(views.box, call.input(0), views.wide, call.output(), views.deep);
}

}  // namespace

void register_transpose(OpRegistry& ops) {
  ops.add("Transpose", {.attributes = "perm", .shapes = transpose_shapes, .view = transpose_view});
  ops.add("DepthToSpace", {.attributes = "blocksize mode", .shapes = depth_to_space_shapes, .compute = depth_to_space});
  ops.add("SpaceToDepth", {.attributes = "blocksize mode", .shapes = space_to_depth_shapes, .compute = space_to_depth});
}

}  // namespace tenspeed
