// This kernel serves a node without modifiers. The runtime runs one with subgraphs as control flow.

#include "ops/registry.h"
#include "ops/support/expect.h"
#include "ops/support/modified_attention.h"

namespace tenspeed {
namespace {

void flex_shapes(Inference& node) {
  for (const size_t i : {0, 1, 2}) expect_rank(node, i, "Q, K and V", 4);
  Dims y = node.dims(0);
  y.back() = node.dims(2).back();
  node.set_dims(0, y);
}

void flex_attention(Call& call) {
  const auto unchanged = [](std::string_view /*attribute*/, const Tensor& x) { return x; };
  convert_into(modified_attention(call.op, call.input(0), call.input(1), call.input(2), unchanged), call.output());
}

}  // namespace

void register_flex_attention(OpRegistry& ops) {
  ops.add("FlexAttention", {.domain = "ai.onnx.preview",
                            .inputs = {3},
                            .attributes = "prob_mod scale score_mod softmax_precision",
                            .shapes = flex_shapes,
                            .compute = flex_attention});
}

}  // namespace tenspeed
