#pragma once

// The fused operators, which passes make and providers may have kernels for. They have no schema: a node's body defines
// it, and a kernel hands over to the body wherever the actual shapes or types are not what it expects. Inputs beyond
// those listed here are constants that only the body reads. A listed input that is absent is null.

#include <optional>
#include <string_view>

#include "graph/graph.h"
#include "ops/activation.h"

namespace tenspeed::fused {

constexpr std::string_view kDomain = "ai.tenspeed";

/// (x) with an activation.
constexpr std::string_view kActivation = "Activation";

/// (x, weights, bias, residual) with Conv's attributes and an epilogue.
constexpr std::string_view kConv = "FusedConv";

/// (x, weights, bias, none, expansion weights, expansion bias): a pointwise convolution and then a depthwise one, as in
/// an inverted residual block. The weights are constants. The attributes are those of the second as a FusedConv, and
/// the first one's activation with the prefix `kExpansion`.
constexpr std::string_view kExpandedConv = "ExpandedConv";
constexpr std::string_view kExpansion = "expansion_";
constexpr size_t kExpansionWeightsInput = 4;
constexpr size_t kExpansionBiasInput = 5;

/// (a, b, bias, residual): `a @ b + bias`, then the epilogue. `b` is a constant matrix, transposed first if "transB" is
/// set; `bias` is a constant with one element for each column. `b` may be of 16-bit floats, and then there is no
/// residual.
constexpr std::string_view kMatMul = "FusedMatMul";

inline bool is_half(const Edge* edge) {
  return edge != nullptr && (edge->type.dtype == DType::Float16 || edge->type.dtype == DType::BFloat16);
}

/// (x, scale, bias) over the last axis, with "epsilon". Scale and bias have one element for each column. With "rms" the
/// mean is not subtracted.
constexpr std::string_view kLayerNorm = "LayerNorm";

/// (q, k, v, mask, keep): `softmax(where(keep, scale * (q @ k), fill) + mask) @ v` over the last two axes, so `k` is
/// already transposed. The other axes broadcast. "scale" and "fill" are floats; `keep` is bool, and is negated if
/// "invert_keep" is set. With "nan_to_zero", probabilities that are NaN count as zero; with "hidden_to_zero", those of
/// a row whose scores are all minus infinity. Transposes and reshapes stay outside, as they cost nothing: kernels read
/// and write by stride.
constexpr std::string_view kAttention = "Attention";

/// (any number of inputs): a body of float32 arithmetic and activations, with broadcasting and one output. Its nodes
/// are those for which `is_elementwise` holds. Its inputs may be dequantised first, and its output quantised last.
constexpr std::string_view kElementwise = "Elementwise";

constexpr size_t kBiasInput = 2;
constexpr size_t kResidualInput = 3;
/// An epilogue is `activation(y + residual)`, or `activation(y) + residual` if this attribute is set.
constexpr std::string_view kResidualLast = "residual_last";

inline bool is(const Operation& operation, std::string_view type) {
  return operation.domain == kDomain && operation.type == type;
}

/// An activation is kept in the attributes "activation", "alpha" and "beta", each after the prefix.
void set_activation(Operation& operation, const Activation& activation, std::string_view prefix = "");
Activation get_activation(const Operation& operation, std::string_view prefix = "");

/// What the node applies to its input 0, if it is a fused Activation or a standard operator that is one.
std::optional<Activation> activation_of(const Node& node);

/// Whether the node is a standard activation, or one of Add, Sub, Mul, Div, Min and Max with two inputs, Neg, Abs,
/// Sqrt, Reciprocal, Exp, Log, Erf, Sin, Cos, Softplus, Mish, Elu, Selu, PRelu, or Pow with a constant scalar exponent
/// of 2 or
/// 3. Says nothing about types.
bool is_elementwise(const Node& node);

}  // namespace tenspeed::fused
