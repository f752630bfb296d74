#include <algorithm>

#include "ops/registry.h"
#include "ops/support/rules.h"

namespace tenspeed {
namespace {

void shape_shapes(Inference& node) {
  const int64_t rank = node.rank(0);
  const auto clamped = [rank](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = clamped(node.op.get_int("start", 0));
  const int64_t end = std::max(start, clamped(node.op.get_int("end", rank)));
  node.set_dims(0, {end - start});
  node.set_contents(0, Dims(node.dims(0).begin() + start, node.dims(0).begin() + end));
}

void size_shapes(Inference& node) {
  node.set_dims(0, {});
  node.set_contents(0, {product(node.dims(0))});
}

// The rank of the output is known even where that of the input is not.
void shape_types(Inference& node) {
  node.set_dtype(0, DType::Int64);
  node.set_dims(0, unknown_dims(1));
}

}  // namespace

void register_shape(OpRegistry& ops) {
  ops.add("Shape", {.attributes = "start end", .types = shape_types, .shapes = shape_shapes, .reads_shape_only = true});
  ops.add("Size", {.types = output_is_scalar<DType::Int64>, .shapes = size_shapes, .reads_shape_only = true});
}

}  // namespace tenspeed
