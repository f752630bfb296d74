#include "core/convert.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {

/// A value whose elements inference knows is a constant, even if it is computed from a shape that is partly dynamic.
std::optional<Patch> fold_shapes(const Node& root) {
  std::vector<Operand> values;
  for (const Edge* output : root.outputs()) {
    if (output == nullptr || !output->type.contents || !output->type.dims) return std::nullopt;
    const std::optional<Shape> elements = to_shape(*output->type.contents);
    const std::optional<Shape> shape = to_shape(*output->type.dims);
    if (!elements || !shape) return std::nullopt;
    values.emplace_back(convert(Tensor::of<int64_t>(*shape, {elements->begin(), elements->end()}), output->type.dtype));
  }
  return Patch::forward(std::move(values));
}

}  // namespace tenspeed::passes
