// "QLinearName" is the standard operator "Name" between DequantizeLinear and QuantizeLinear. Each quantized input is
// followed by its scale and its zero point.

#include <vector>

#include "ops/evaluate.h"
#include "ops/registry.h"
#include "ops/support/channel_order.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

/// Positions among the inputs.
struct Signature {
  Signature(const Operation& op, size_t input_count) : has_condition(op.type == "QLinearWhere") {
    if (op.type == "QLinearConcat") {
      require(input_count % 3 == 2, "expected a scale and a zero point for each input, got {} inputs", input_count);
      for (size_t i = 2; i < input_count; i += 3) operands.push_back(i);
      return;
    }
    operands.push_back(has_condition ? 1 : 0);
    if (has_condition || op.type == "QLinearAdd" || op.type == "QLinearMul") operands.push_back(operands[0] + 3);
    result_scale = operands.back() + 3;
  }

  bool has_condition;
  SmallVector<size_t, 4> operands;
  size_t result_scale = 0;
};

Operation float_operation(const Operation& op) {
  return {"", op.type.substr(std::string_view("QLinear").size()), op.get_int("opset", 17), op.attributes};
}

void qlinear_types(Inference& node) {
  node.set_dtype(0, node.dtype(Signature(node.op, node.input_count()).operands[0]));
}

void check_parameters(const Inference& node, size_t scale) {
  require(node.has_input(scale), "the scale at input {} is missing", scale);
  expect_dtype(node, scale, "a scale", {DType::Float32});
  expect_dtype(node, scale + 1, "a zero point", {node.output(0).dtype});
  for (const size_t i : {scale, scale + 1}) expect_one_element(node, i, "a scale or zero point");
}

void qlinear_shapes(Inference& node) {
  const Signature signature(node.op, node.input_count());
  const bool channels_last = node.op.get_bool("channels_last");
  expect_dtype(node, signature.operands[0], "a quantized input", {DType::UInt8, DType::Int8});
  check_parameters(node, signature.result_scale);
  std::vector<TypeInfo> types;
  if (signature.has_condition) types.push_back(node.type(0));
  for (const size_t i : signature.operands) {
    expect_dtype(node, i, "a quantized input", {node.output(0).dtype});
    check_parameters(node, i + 1);
    if (channels_last) expect_least_rank(node, i, "the input", 3);
    types.push_back({DType::Float32, channels_last ? with_channels_first(node.dims(i)) : node.dims(i)});
  }
  std::vector<Inference::Input> inputs(types.size());
  for (size_t i = 0; i < types.size(); ++i) inputs[i].type = &types[i];
  const Operation operation = float_operation(node.op);
  TypeInfo result;
  Inference(operation, inputs, {&result, 1}).apply(schema_of(operation));
  if (result.dims) node.set_dims(0, channels_last ? with_channels_last(*result.dims) : *result.dims);
}

void qlinear(Call& call) {
  const Signature signature(call.op, call.input_count());
  const bool channels_last = call.op.get_bool("channels_last");
  const auto with_parameters = [&](std::string_view type, const Tensor& x, size_t scale) {
    const Tensor zero = call.has_input(scale + 1) ? call.input(scale + 1) : Tensor::zeros(call.output().dtype(), {});
    return standard(type, {x, call.input(scale).reshaped({}), zero.reshaped({})});
  };
  std::vector<Value> values;
  if (signature.has_condition) values.push_back(call.value(0));
  for (const size_t i : signature.operands) {
    const Tensor x = channels_last ? transposed(call.input(i), with_channels_first) : call.input(i);
    values.emplace_back(with_parameters("DequantizeLinear", x, i + 1));
  }
  std::vector<const Value*> inputs(values.size());
  for (size_t i = 0; i < values.size(); ++i) inputs[i] = &values[i];
  const Tensor result = evaluate(float_operation(call.op), inputs, 1)[0].tensor();
  const Tensor y = with_parameters("QuantizeLinear", result, signature.result_scale);
  convert_into(channels_last ? transposed(y, with_channels_last) : y, call.output());
}

}  // namespace

void register_qlinear(OpRegistry& ops) {
  const auto add = [&](std::string_view name, Arity inputs, std::string_view attributes = {}) {
    ops.add(name, {.domain = kContribDomain,
                   .inputs = inputs,
                   .attributes = attributes,
                   .types = qlinear_types,
                   .shapes = qlinear_shapes,
                   .compute = qlinear});
  };
  add("QLinearAdd", {2, 8});
  add("QLinearMul", {2, 8});
  add("QLinearSigmoid", {2, 5});
  add("QLinearLeakyRelu", {2, 5}, "alpha");
  add("QLinearSoftmax", {2, 5}, "axis opset");
  add("QLinearAveragePool", {2, 5}, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides");
  add("QLinearGlobalAveragePool", {5}, "channels_last");
  add("QLinearConcat", {5, Arity::kAny}, "axis");
  add("QLinearWhere", {9});
  add("QLinearReduceMean", {2, 5}, "axes keepdims");
}

}  // namespace tenspeed
