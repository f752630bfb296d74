#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/elements.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"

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

void split_shapes(Inference& node) {
  gelu_shapes(node);
  Dims y = node.dims(0);
  y.back() = divide_evenly(y.back(), 2, "the last axis");
  node.set_dims(0, y);
}

/// The second half of the last axis gates the first.
void split_gelu(Call& call) {
  const Tensor x = standard("Add", {call.input(0), call.input(1)});
  const size_t axis = x.shape().size() - 1;
  const int64_t half = x.shape()[axis] / 2;
  const Tensor gate = standard("Gelu", {copy_part(x, axis, half, half)});
  convert_into(standard("Mul", {copy_part(x, axis, 0, half), gate}), call.output());
}

void product_shapes(Inference& node) {
  expect_same_floats(node);
  expect_rank(node, 1, "W", 2);
  expect_dims(node, 2, "the bias", {node.dims(1)[1]});
  node.set_dims(0, matmul_dims(node.dims(0), node.dims(1)));
}

void product_gelu(Call& call) {
  const Tensor x = add_optional(standard("MatMul", {call.input(0), call.input(1)}), call.optional_input(2));
  convert_into(standard("Gelu", {x}, {{"approximate", std::string("tanh")}}), call.output());
}

void residual_shapes(Inference& node) {
  gelu_shapes(node);
  expect_dims(node, 2, "skip", node.dims(0));
}

void bias_add(Call& call) {
  convert_into(standard("Add", {standard("Add", {call.input(0), call.input(1)}), call.input(2)}), call.output());
}

}  // namespace

void register_gelu_variants(OpRegistry& ops) {
  const auto add = [&](std::string_view name, Arity inputs, void (*shapes)(Inference&), void (*compute)(Call&),
                       std::string_view attributes = {}) {
    ops.add(name, {.domain = kContribDomain,
                   .inputs = inputs,
                   .attributes = attributes,
                   .shapes = shapes,
                   .compute = compute,
                   .widen = true});
  };
  add("Gelu", {1}, gelu_shapes, biased_gelu);
  add("BiasGelu", {2}, gelu_shapes, biased_gelu);
  add("FastGelu", {1, 2}, gelu_shapes, biased_gelu);
  add("QuickGelu", {1}, gelu_shapes, quick_gelu, "alpha");
  add("BiasSplitGelu", {2}, split_shapes, split_gelu);
  add("GemmFastGelu", {2, 3}, product_shapes, product_gelu);
  add("BiasAdd", {3}, residual_shapes, bias_add);
}

}  // namespace tenspeed
