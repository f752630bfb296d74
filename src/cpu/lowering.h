#pragma once

// Each of these gives the tuned kernel for a node, or null if it has none for it.

#include "cpu/kernels/kernels.h"
#include "cpu/weight_store.h"
#include "graph/graph.h"
#include "runtime/kernel.h"

namespace tenspeed::cpu {

struct Lowering {
  const Kernels& kernels;
  WeightStore& weights;
  int threads;
  const Kernels* narrow;  ///< null unless the session asks for 16-bit products, and the processor has them

  /// For a product with constant weights. A shallower one would gain less than padding and rounding its rows cost.
  const Kernels& products(int64_t depth) const { return narrow != nullptr && depth >= 24 ? *narrow : kernels; }
};

KernelPtr lower_attention(const Node& node, const Lowering& lowering);
KernelPtr lower_channel_norm(const Node& node, const Lowering& lowering);
KernelPtr lower_classical(const Node& node, const Lowering& lowering);
KernelPtr lower_concat(const Node& node, const Lowering& lowering);
KernelPtr lower_conv(const Node& node, const Lowering& lowering);
KernelPtr lower_conv_transpose(const Node& node, const Lowering& lowering);
KernelPtr lower_elementwise(const Node& node, const Lowering& lowering);
KernelPtr lower_expanded_conv(const Node& node, const Lowering& lowering);
KernelPtr lower_grid_sample(const Node& node, const Lowering& lowering);
KernelPtr lower_grouped_attention(const Node& node, const Lowering& lowering);
KernelPtr lower_layer_norm(const Node& node, const Lowering& lowering);
KernelPtr lower_masks(const Node& node, const Lowering& lowering);
KernelPtr lower_matmul(const Node& node, const Lowering& lowering);
KernelPtr lower_pool(const Node& node, const Lowering& lowering);
KernelPtr lower_recurrent(const Node& node, const Lowering& lowering);
KernelPtr lower_reduce(const Node& node, const Lowering& lowering);
KernelPtr lower_resize(const Node& node, const Lowering& lowering);
KernelPtr lower_softmax(const Node& node, const Lowering& lowering);

// In quantized/.
KernelPtr lower_byte_pool(const Node& node, const Lowering& lowering);
KernelPtr lower_dynamic_quantize(const Node& node, const Lowering& lowering);
KernelPtr lower_half_matmul(const Node& node, const Lowering& lowering);
KernelPtr lower_integer_conv(const Node& node, const Lowering& lowering);
KernelPtr lower_integer_matmul(const Node& node, const Lowering& lowering);
KernelPtr lower_lookup(const Node& node, const Lowering& lowering);
KernelPtr lower_matmul_nbits(const Node& node, const Lowering& lowering);

/// A type that is unknown at load, as that of a sequence's item, is settled when planning.
inline bool may_be_float(const Edge* edge) {
  return edge != nullptr && (edge->type.dtype == DType::Float32 || edge->type.dtype == DType::Undefined);
}

inline bool is_float(const Operand& operand) { return operand.dtype == DType::Float32; }

/// The operand at that position, or null if it is omitted.
inline const Operand* optional_operand(Kernel::Inputs inputs, size_t index) {
  return index < inputs.size() && inputs[index].present() ? &inputs[index] : nullptr;
}

}  // namespace tenspeed::cpu
