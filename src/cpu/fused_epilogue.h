#pragma once

#include "cpu/lowering.h"
#include "ops/fused.h"

namespace tenspeed::cpu {

/// The epilogue of a convolution or a product, fused or not: its inputs after the first two, and its attributes.
class NodeEpilogue {
 public:
  explicit NodeEpilogue(const Node& node)
      : activation_(fused::get_activation(node.operation)),
        residual_last_(node.body && node.operation.get_bool(fused::kResidualLast)),
        has_bias_(node.input(fused::kBiasInput) != nullptr),
        has_residual_(node.input(fused::kResidualInput) != nullptr) {}

  /// Whether the bias has one float for each of the columns, and the residual is like the output.
  bool fits(Kernel::Inputs inputs, const Operand& output, int64_t columns) const {
    if (has_bias_) {
      const Operand& bias = inputs[fused::kBiasInput];
      if (!is_float(bias) || bias.size() != columns || bias.rank() > output.rank()) return false;
      if (bias.rank() > 0 && bias.shape.back() != columns) return false;
    }
    return !has_residual_ ||
           (is_float(inputs[fused::kResidualInput]) && inputs[fused::kResidualInput].shape == output.shape);
  }

  /// Null if there is none.
  const Operand* residual(Kernel::Inputs inputs) const {
    return has_residual_ ? &inputs[fused::kResidualInput] : nullptr;
  }

  Epilogue in(const Frame& frame, int64_t residual_pitch) const {
    return {has_bias_ ? frame.input(fused::kBiasInput) : nullptr,
            has_residual_ ? frame.input(fused::kResidualInput) : nullptr, residual_pitch, activation_, residual_last_};
  }

 private:
  Activation activation_;
  bool residual_last_;
  bool has_bias_;
  bool has_residual_;
};

}  // namespace tenspeed::cpu
