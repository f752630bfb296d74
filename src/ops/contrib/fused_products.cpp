// MatMul, Gemm and Conv, with what ONNX Runtime's optimiser folds into them.

#include <algorithm>
#include <numeric>

#include "ops/evaluate.h"
#include "ops/registry.h"
#include "ops/support/compose.h"
#include "ops/support/expect.h"
#include "ops/support/matrix_product.h"

namespace tenspeed {
namespace {

/// The permutation of an operand's axes. "transBatch" first moves axis 0 to just before the last.
Shape operand_order(const Operation& op, size_t operand, size_t rank) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank < 2) return order;
  if (op.get_bool(operand == 0 ? "transBatchA" : "transBatchB"))
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (op.get_bool(operand == 0 ? "transA" : "transB")) std::swap(order[rank - 2], order.back());
  return order;
}

void fused_matmul_shapes(Inference& node) {
  expect_same_floats(node);
  Dims operands[2];
  for (const size_t i : {0, 1}) {
    for (const int64_t axis : operand_order(node.op, i, node.dims(i).size())) operands[i].push_back(node.dims(i)[axis]);
  }
  node.set_dims(0, matmul_dims(operands[0], operands[1]));
}

void fused_matmul(Call& call) {
  const auto operand = [&](size_t i) {
    const Shape order = operand_order(call.op, i, call.input(i).shape().size());
    if (std::ranges::is_sorted(order)) return call.input(i);
    return standard("Transpose", {call.input(i)}, {{"perm", std::vector<int64_t>(order.begin(), order.end())}});
  };
  matmul_into(operand(0), operand(1), call.output());
  convert_into(scale_by(call.output(), call.op.get_float("alpha", 1)), call.output());
}

/// The standard operator that FusedGemm or FusedConv extends, and whose attributes and first inputs it shares.
const Schema& base_schema(const Operation& op) { return schema_of({"", op.type == "FusedGemm" ? "Gemm" : "Conv", 21}); }

constexpr size_t kResidual = 3;

void activated_shapes(Inference& node) {
  expect_same_floats(node);
  base_schema(node.op).shapes(node);
  if (const std::optional<Dims>& dims = node.output(0).dims) expect_dims(node, kResidual, "Z", *dims);
  choice_index(node.op, "activation",
               {"", "Clip", "Elu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Selu", "Sigmoid", "Softplus",
                "Softsign", "Tanh", "ThresholdedRelu"});
  const size_t parameters = node.op.get_floats("activation_params").size();
  require(parameters <= 2, "activation_params must have at most 2 values, got {}", parameters);
}

Operation activation_of(const Operation& op) {
  Operation activation{"", std::string(op.get_string("activation")), 21};
  const bool clips = activation.is("Clip");
  if (clips) activation.opset = 6;  // the bounds were attributes then
  const std::span<const float> listed = op.get_floats("activation_params");
  if (!listed.empty()) activation.set(clips ? "min" : "alpha", listed[0]);
  if (listed.size() > 1) activation.set(clips ? "max" : "beta", listed[1]);
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (op.has(name)) activation.set(name.substr(name.find('_') + 1), op.get_float(name));
  }
  return activation;
}

void activated(Call& call) {
  base_schema(call.op).compute(call);
  Tensor y = add_optional(call.output(), call.optional_input(kResidual));
  if (!call.op.get_string("activation", "").empty()) y = evaluate(activation_of(call.op), {y});
  if (y.raw() != call.output().raw()) convert_into(y, call.output());
}

}  // namespace

void register_fused_products(OpRegistry& ops) {
  for (const std::string_view name : {"FusedMatMul", "TransposeMatMul"}) {
    ops.add(name, {.domain = kContribDomain,
                   .inputs = {2},
                   .attributes = "alpha transA transB transBatchA transBatchB",
                   .shapes = fused_matmul_shapes,
                   .compute = fused_matmul,
                   .widen = true});
  }
  ops.add("FusedGemm",
          {.domain = kContribDomain,
           .inputs = {2, 3},
           .attributes = "activation activation_alpha activation_beta activation_gamma alpha beta transA transB",
           .shapes = activated_shapes,
           .compute = activated,
           .widen = true});
  ops.add("FusedConv", {.domain = kContribDomain,
                        .inputs = {2, 4},
                        .attributes = "activation activation_params auto_pad dilations group kernel_shape pads strides",
                        .shapes = activated_shapes,
                        .compute = activated,
                        .widen = true});
}

}  // namespace tenspeed
