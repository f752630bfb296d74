#include "passes/near_miss.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// The shape of the weights, if the node is a two-dimensional convolution with constant ones and no residual.
std::optional<Shape> filter_shape(const Node* node) {
  if (node == nullptr || (!node->operation.is("Conv") && !fused::is(node->operation, fused::kConv)))
    return std::nullopt;
  if (!is_float32_constant(node->input(1)) || node->input(fused::kResidualInput) != nullptr) return std::nullopt;
  const Shape& shape = node->input(1)->constant()->shape();
  return shape.size() == 4 && element_count(shape) > 0 ? std::optional(shape) : std::nullopt;
}

bool keeps_pixels(const Operation& conv) {
  const auto are_all = [&](std::string_view name, int64_t value) {
    return std::ranges::all_of(conv.get_ints(name), [=](int64_t item) { return item == value; });
  };
  return are_all("strides", 1) && are_all("pads", 0) && conv.get_int("group", 1) == 1;
}

}  // namespace

/// The expanded tensor between a pointwise and a depthwise convolution is the largest of its block, and need never
/// leave the cache.
std::optional<Patch> fuse_expansion(const Node& root) {
  const std::optional<Shape> depthwise = filter_shape(&root);
  if (!depthwise || (*depthwise)[1] != 1 || root.operation.get_int("group", 1) != (*depthwise)[0]) return std::nullopt;
  const Node* first = root.input(0)->producer();
  const std::optional<Shape> pointwise = filter_shape(first);
  if (!pointwise || *pointwise != Shape{(*depthwise)[0], (*pointwise)[1], 1, 1}) return std::nullopt;
  if (!keeps_pixels(first->operation)) return near_miss({first, &root}, "{} has strides, pads or groups", *first);
  if (private_producer(root.input(0)) == nullptr) return shared_result({first, &root}, *first);
  Operation operation = fused_operation(fused::kExpandedConv);
  operation.attributes = root.operation.attributes;
  fused::set_activation(operation, fused::get_activation(first->operation), fused::kExpansion);
  return Patch::fuse(root, {first, &root}, operation,
                     {first->input(0), root.input(1), root.input(fused::kBiasInput), nullptr, first->input(1),
                      first->input(fused::kBiasInput)});
}

}  // namespace tenspeed::passes
