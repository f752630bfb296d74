#include <cmath>

#include "core/convert.h"
#include "ops/inference.h"
#include "passes/extended/expand_contrib.h"
#include "passes/near_miss.h"
#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

// So many products of 255 by 255 fit 31 bits, and half as many leave room for a bias below 2^30.
constexpr int64_t kMostDepth = 33025;
constexpr int64_t kLargestOffset = int64_t{1} << 30;

/// The right side of a product, before it is dequantised.
struct Weights {
  const Node* dequantizer;
  bool is_transposed = false;

  Edge* values() const { return dequantizer->input(0); }
  const Tensor& scales() const { return dequantizer->input(1)->constant()->tensor(); }
};

/// They have one scale, or one for each position along the axis of the result's channels.
std::optional<Weights> weights_of(const Node& product) {
  const bool is_conv = product.operation.is("Conv");
  const Edge* edge = product.input(1);
  bool is_transposed = product.operation.get_bool("transB");
  if (const Node* transpose = producer(edge, "Transpose");
      !is_conv && rank_of(edge) == 2 && transpose != nullptr && swaps_last_axes(*transpose)) {
    edge = transpose->input(0);
    is_transposed = !is_transposed;
  }
  const Node* node = constant_dequantizer_of(edge);
  if (node == nullptr) {
    const std::optional<Conversion> varying = is_conv || is_transposed ? std::nullopt : dequantizer_of(edge);
    return varying && rank_of(edge) >= 2 ? std::optional(Weights{varying->node}) : std::nullopt;
  }
  const DType dtype = node->input(0)->type.dtype;
  const size_t rank = *rank_of(edge);
  if (!is_integer(dtype) || bit_width(dtype) > 8 || rank < 2 || node->operation.get_int("block_size", 0) != 0)
    return std::nullopt;
  const size_t channel_axis = is_conv || is_transposed ? 0 : rank - 1;
  const bool has_one_scale = node->input(1)->constant()->size() == 1;
  if (!has_one_scale && resolve_axis(node->operation.get_int("axis", 1), static_cast<int64_t>(rank)) != channel_axis)
    return std::nullopt;
  return Weights{node, is_transposed};
}

/// A depth that is not known is that of attention, where the length of a sequence is summed over.
int64_t depth_of(const Node& product) {
  const Dims& dims = *product.input(1)->type.dims;
  const size_t axis = product.operation.get_bool("transB") ? 1 : dims.size() - 2;
  const Dim depth = product.operation.is("Conv") ? tenspeed::product(Dims(dims.begin() + 1, dims.end())) : dims[axis];
  return depth.is_constant() ? depth.value() : 0;
}

/// The bias as integers to add to the sums, if that is what it was made as.
Edge* offsets_of(const Node& product, const Tensor& scales) {
  const Node* node = constant_dequantizer_of(product.input(2));
  if (node == nullptr || node->input(0)->type.dtype != DType::Int32 || rank_of(node->output()) != 1) return nullptr;
  if (depth_of(product) > kMostDepth / 2 || node->operation.get_int("block_size", 0) != 0) return nullptr;
  const Tensor& offsets = node->input(0)->constant()->tensor();
  const Tensor& own = node->input(1)->constant()->tensor();
  if (scales.size() != 1 && scales.size() != offsets.size()) return nullptr;
  for (int64_t i = 0; i < offsets.size(); ++i) {
    const float expected = scales.data<float>()[i % scales.size()];
    if (!(std::abs(own.data<float>()[i % own.size()] - expected) <= 1e-6F * std::abs(expected))) return nullptr;
    if (std::abs(int64_t{offsets.data<int32_t>()[i]}) >= kLargestOffset) return nullptr;
    if (node->input(2) != nullptr && node->input(2)->constant()->tensor().data<int32_t>()[i % own.size()] != 0)
      return nullptr;
  }
  return node->input(0);
}

Edge* as_bytes(Builder& builder, Edge* x) { return fused::is_bytes(x) ? x : builder.cast(x, DType::Int8); }

/// One, where they are all the same.
Edge* zero_points(Builder& builder, const Weights& weights) {
  Edge* zeros = weights.dequantizer->input(2);
  if (zeros == nullptr) return nullptr;
  const Shape values = to_ints(zeros->constant()->tensor());
  if (!values.empty() && std::ranges::count(values, values[0]) == std::ssize(values)) {
    zeros = builder.constant(convert(Tensor::scalar(values[0]), zeros->type.dtype));
  }
  return as_bytes(builder, zeros);
}

Edge* write_product(Builder& builder, const Node& product, const Conversion& x, const Weights& weights) {
  const bool is_conv = product.operation.is("Conv");
  Tensor scales = weights.scales().clone();
  if (scales.size() == 1) scales = scales.reshaped({});
  for (float& scale : scales.span<float>()) scale *= x.quantization.scale;
  Edge* offsets = offsets_of(product, scales);
  Edge* bias = offsets == nullptr ? product.input(2) : nullptr;
  Edge* scale = builder.constant(scales);
  for (Edge** list : {&offsets, &bias, &scale}) {
    if (is_conv && *list != nullptr) *list = along_channels(builder, *list, *rank_of(product.output()));
  }
  Edge* values = as_bytes(builder, weights.values());
  if (weights.is_transposed) values = builder.transpose(values, {1, 0});
  Edge* sums = builder.op(is_conv ? "ConvInteger" : "MatMulInteger",
                          {x.input(), values, x.node->input(2), zero_points(builder, weights)},
                          is_conv ? product.operation.attributes : Builder::Attributes());
  return plus(builder, scaled_sums(builder, sums, offsets, scale), bias);
}

}  // namespace

/// A convolution or a product of dequantised operands multiplies the integers, and scales their sums.
std::optional<Patch> use_integer_product(const Node& root) {
  if (!is_one_of(root, {"Conv", "Gemm", "MatMul"}) || !rank_of(root.output()) || rank_of(root.input(0)) < 2)
    return std::nullopt;
  const Operation& op = root.operation;
  const Node* dequantizer = producer(root.input(0), "DequantizeLinear");
  if (dequantizer == nullptr) return std::nullopt;
  if (op.get_bool("transA") || op.get_float("alpha", 1) != 1 || op.get_float("beta", 1) != 1) {
    return near_miss({&root}, "{} has transA, alpha or beta", root);
  }
  const std::optional<Conversion> x = dequantizer_of(root.input(0));
  if (!x) return near_miss({&root}, "{} does not make float32 from bytes with one constant scale", *dequantizer);
  const std::optional<Weights> weights = weights_of(root);
  if (!weights) {
    return near_miss({&root}, "'{}' is not dequantised from bytes with one scale, or one for each output channel",
                     root.input(1)->name);
  }
  if (depth_of(root) > kMostDepth) return near_miss({&root}, "its sums of {} products could overflow", depth_of(root));
  return Builder::patch(
      op.opset, [=, &root](Builder& builder) { return Builder::Edges{write_product(builder, root, *x, *weights)}; });
}

}  // namespace tenspeed::passes
