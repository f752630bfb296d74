#pragma once

// What the rewrites of quantised graphs share.

#include "ops/fused_quantized.h"
#include "passes/builder.h"
#include "passes/queries.h"

namespace tenspeed::passes {

/// A DequantizeLinear or a QuantizeLinear with one scale for the whole tensor.
struct Conversion {
  const Node* node;
  Quantization quantization;

  Edge* input() const { return node->input(0); }
  /// The same conversion of another value.
  Edge* applied_to(Builder& builder, Edge* x) const {
    Builder::Edges inputs = node->inputs();
    inputs[0] = x;
    return builder.copy(*node, node->operation, inputs)[0];
  }
};

inline std::optional<Conversion> conversion_of(const Node* node, std::string_view type) {
  if (node == nullptr || !node->operation.is(type)) return std::nullopt;
  const std::optional<Quantization> quantization = fused::quantization_of(*node);
  return quantization ? std::optional(Conversion{node, *quantization}) : std::nullopt;
}

inline std::optional<Conversion> as_quantizer(const Node& node) { return conversion_of(&node, "QuantizeLinear"); }

/// The one that makes the edge.
inline std::optional<Conversion> dequantizer_of(const Edge* edge) {
  return conversion_of(producer(edge, "DequantizeLinear"), "DequantizeLinear");
}

/// The DequantizeLinear that makes the edge, if it gives float32 from constants that its shape rule accepts.
inline const Node* constant_dequantizer_of(const Edge* edge) {
  const Node* node = producer(edge, "DequantizeLinear");
  if (node == nullptr || !is_float32(edge) || !rank_of(edge) || !is_float32(node->input(1))) return nullptr;
  return std::ranges::all_of(node->inputs(), [](const Edge* input) { return input == nullptr || input->constant(); })
             ? node
             : nullptr;
}

/// A list with an element for each channel, or with one, so that it broadcasts to the result of a convolution.
inline Edge* along_channels(Builder& builder, Edge* list, size_t rank) {
  std::vector<int64_t> shape(rank - 1, 1);
  shape[0] = -1;
  return builder.op("Reshape", {list, builder.ints(shape)});
}

/// `float(sums + offsets) * scale`; the offsets may be null.
inline Edge* scaled_sums(Builder& builder, Edge* sums, Edge* offsets, Edge* scale) {
  if (offsets != nullptr) sums = builder.op("Add", {sums, offsets});
  return builder.op("Mul", {builder.cast(sums, DType::Float32), scale});
}

struct QuantizedOperand {
  Edge* values;
  Edge* scale;
  Edge* zero;  ///< may be null
};

inline Edge* scaled_product(Builder& builder, const QuantizedOperand& a, const QuantizedOperand& b,
                            Edge* offsets = nullptr) {
  Edge* sums = builder.op("MatMulInteger", {a.values, b.values, a.zero, b.zero});
  return scaled_sums(builder, sums, offsets, builder.op("Mul", {a.scale, b.scale}));
}

}  // namespace tenspeed::passes
