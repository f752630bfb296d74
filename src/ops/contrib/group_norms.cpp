// The group normalisation of diffusion models: channels last, perhaps of a sum, and perhaps followed by SiLU.

#include "ops/registry.h"
#include "ops/support/channel_order.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

enum Input : uint8_t { kX, kGamma, kBeta, kSkip, kBias };

void group_norm_shapes(Inference& node) {
  expect_dtype(node, kX, "X", {DType::Float32, DType::Float16, DType::BFloat16});
  expect_rank(node, kX, "X", 4);
  const Dims& x = node.dims(kX);
  const Dim& channels = x[node.op.get_bool("channels_last", true) ? 3 : 1];
  divide_evenly(channels, node.op.get_int("groups"), "for groups, the channels");
  const int64_t activation = node.op.get_int("activation");
  require(activation == 0 || activation == 1, "activation must be 0 or 1, got {}", activation);
  for (const size_t i : {kGamma, kBeta}) expect_dtype(node, i, "gamma and beta", {DType::Float32, node.dtype(kX)});
  for (const size_t i : {kSkip, kBias}) expect_dtype(node, i, "skip and bias", {node.dtype(kX)});
  for (const size_t i : {kGamma, kBeta, kBias}) expect_dims(node, i, "gamma, beta and bias", {channels});
  if (node.has_input(kSkip) && node.rank(kSkip) == 2) {
    expect_dims(node, kSkip, "skip", {x[0], channels});
  } else {
    expect_rank(node, kSkip, "skip", 4);
    expect_broadcasts_to(node, kSkip, "skip", x);
  }
  same_dims_as_input(node);
}

void group_norm(Call& call) {
  const bool channels_last = call.op.get_bool("channels_last", true);
  Tensor sum = call.input(kX);
  for (const size_t i : {kSkip, kBias}) {
    if (!call.has_input(i)) continue;
    const Tensor& addend = call.input(i);
    const Shape spread{addend.rank() == 2 ? addend.shape()[0] : 1, 1, 1, addend.shape().back()};
    const Shape shape = channels_last ? spread : with_channels_first(spread);
    sum = standard("Add", {sum, addend.rank() == 4 ? addend : addend.reshaped(shape)});
  }
  Tensor y =
      standard("GroupNormalization",
               {channels_last ? transposed(sum, with_channels_first) : sum, call.input(kGamma), call.input(kBeta)},
               {{"num_groups", call.op.get_int("groups")}, {"epsilon", call.op.get_float("epsilon", 1e-5F)}});
  if (call.op.get_bool("activation")) y = standard("Mul", {y, standard("Sigmoid", {y})});
  convert_into(channels_last ? transposed(y, with_channels_last) : y, call.output());
  if (call.output_count() > 1) convert_into(sum, call.output(1));
}

}  // namespace

void register_group_norms(OpRegistry& ops) {
  Schema schema{.domain = kContribDomain,
                .inputs = {3},
                .attributes = "activation channels_last epsilon groups",
                .shapes = group_norm_shapes,
                .compute = group_norm,
                .widen = true};
  ops.add("GroupNorm", schema);
  schema.inputs = {4, 5};
  schema.outputs = {1, 2};
  ops.add("SkipGroupNorm", schema);
}

}  // namespace tenspeed
