#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

bool is_mean_of_pixels(const Node& node) {
  if (!node.operation.is("ReduceMean") || rank_of(node.input(0)) != 4) return false;
  const std::span<const int64_t> attribute = node.operation.get_ints("axes");
  Shape axes = constant_ints(node.input(1)).value_or(Shape(attribute.begin(), attribute.end()));
  for (int64_t& axis : axes) axis += axis < 0 ? 4 : 0;
  std::ranges::sort(axes);
  return axes == Shape{2, 3};
}

}  // namespace

/// An average of pixels between bytes sums those.
std::optional<Patch> fuse_quantized_average(const Node& root) {
  const std::optional<Conversion> result = as_quantizer(root);
  const Node* average = result ? private_producer(root.input(0)) : nullptr;
  const std::optional<Conversion> operand = average != nullptr ? dequantizer_of(average->input(0)) : std::nullopt;
  if (!operand || !rank_of(average->output())) return std::nullopt;
  if (!is_one_of(*average, {"AveragePool", "GlobalAveragePool"}) && !is_mean_of_pixels(*average)) return std::nullopt;
  Operation operation = fused_operation(fused::kQuantizedAverage);
  operation.attributes = average->operation.attributes;
  fused::set_quantization(operation, fused::kOperand, operand->quantization);
  fused::set_quantization(operation, fused::kResult, result->quantization);
  return Patch::fuse(root, {operand->node, average, &root}, operation, {operand->input()});
}

}  // namespace tenspeed::passes
