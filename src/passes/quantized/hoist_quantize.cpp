#include <cmath>

#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Whether the node is a Relu or a Clip whose bounds are no tighter than those of the bytes.
bool is_implied_by(const Node& node, const Quantization& quantization) {
  const std::optional<Activation> activation = fused::activation_of(node);
  if (!activation) return false;
  const auto lowest = static_cast<float>((quantization.is_signed ? -128 : 0) - quantization.zero);
  if (activation->kind == Activation::Kind::Relu) return lowest == 0;
  return activation->kind == Activation::Kind::Clip &&
         std::nearbyint(activation->alpha / quantization.scale) <= lowest &&
         std::nearbyint(activation->beta / quantization.scale) >= lowest + 255;
}

}  // namespace

/// Quantising goes before a Concat of what was dequantised, and takes the place of the bounds that it implies.
std::optional<Patch> hoist_quantize(const Node& root) {
  const std::optional<Conversion> quantizer = as_quantizer(root);
  const Node* source = quantizer ? private_producer(root.input(0)) : nullptr;
  if (source == nullptr ||
      !std::ranges::all_of(source->inputs(), [](const Edge* x) { return x == nullptr || is_float32(x); }))
    return std::nullopt;
  if (is_implied_by(*source, quantizer->quantization) && rank_of(source->output())) {
    return Builder::patch(root.operation.opset, [=](Builder& builder) {
      return Builder::Edges{quantizer->applied_to(builder, source->input(0))};
    });
  }
  if (!source->operation.is("Concat") || contains(source->inputs(), nullptr)) return std::nullopt;
  if (std::ranges::none_of(source->inputs(), [](const Edge* x) { return dequantizer_of(x).has_value(); }))
    return std::nullopt;
  return Builder::patch(root.operation.opset, [=](Builder& builder) {
    Builder::Edges parts;
    for (Edge* part : source->inputs()) parts.push_back(quantizer->applied_to(builder, part));
    return builder.copy(*source, source->operation, parts);
  });
}

}  // namespace tenspeed::passes
