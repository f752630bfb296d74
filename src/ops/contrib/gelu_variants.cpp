#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

void gelu_shapes(Inference& node) {
  expect_same_floats(node);
  if (node.has_input(1)) {
    expect_least_rank(node, 0, "the input", 1);
    expect_dims(node, 1, "the bias", {node.dims(0).back()});
  }
  node.set_dims(0, node.dims(0));
}

void biased_gelu(Call& call) {
  const std::string approximation = call.op.type == "FastGelu" ? "tanh" : "none";
  const Tensor x = add_optional(call.input(0), call.optional_input(1));
  convert_into(standard("Gelu", {x}, {{"approximate", approximation}}), call.output());
}

void quick_gelu(Call& call) {
  const Tensor gate = standard("Sigmoid", {scale_by(call.input(0), call.op.get_float("alpha", 1.702F))});
  convert_into(standard("Mul", {call.input(0), gate}), call.output());
}

}  // namespace

void register_gelu_variants(OpRegistry& ops) {
  Schema schema{.domain = kContribDomain, .shapes = gelu_shapes, .compute = biased_gelu, .widen = true};
  ops.add("Gelu", schema);
  schema.inputs = {2};
  ops.add("BiasGelu", schema);
  schema.inputs = {1, 2};
  ops.add("FastGelu", schema);
  ops.add(
      "QuickGelu",
      {.domain = kContribDomain, .attributes = "alpha", .shapes = gelu_shapes, .compute = quick_gelu, .widen = true});
}

}  // namespace tenspeed
