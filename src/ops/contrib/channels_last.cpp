// Convolutions and pools that are another operator on images whose channels come last.

#include <vector>

#include "ops/evaluate.h"
#include "ops/registry.h"
#include "ops/support/channel_order.h"
#include "ops/support/expect.h"

namespace tenspeed {
namespace {

Operation channels_first_operation(const Operation& op) {
  if (op.type == "NhwcFusedConv") return {std::string(kContribDomain), "FusedConv", 1, op.attributes};
  return {"", op.type.substr(op.type.starts_with("Nhwc") ? 4 : 0), 21, op.attributes};
}

bool has_channels_last(const Operation& op, size_t input) {
  if (op.type == "QLinearConv") return input == 0 && op.get_bool("channels_last");
  // NhwcConv's weights are turned too, and NhwcFusedConv's residual.
  return input == 0 || input == (op.type == "NhwcConv" ? 1 : 3);
}

void channels_last_shapes(Inference& node) {
  std::vector<TypeInfo> types(node.input_count());
  std::vector<Inference::Input> inputs(types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (!node.has_input(i)) continue;
    const bool turns = has_channels_last(node.op, i);
    if (turns) expect_least_rank(node, i, "an image", 3);
    inputs[i].type = &(types[i] = {node.dtype(i), turns ? with_channels_first(node.dims(i)) : node.dims(i)});
  }
  const Operation operation = channels_first_operation(node.op);
  TypeInfo result;
  Inference(operation, inputs, {&result, 1}).apply(schema_of(operation));
  if (result.dims) node.set_dims(0, has_channels_last(node.op, 0) ? with_channels_last(*result.dims) : *result.dims);
}

void channels_last(Call& call) {
  std::vector<Value> values(call.input_count());
  std::vector<const Value*> inputs(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (!call.has_input(i)) continue;
    values[i] = has_channels_last(call.op, i) ? transposed(call.input(i), with_channels_first) : call.input(i);
    inputs[i] = &values[i];
  }
  const Tensor y = evaluate(channels_first_operation(call.op), inputs, 1)[0].tensor();
  convert_into(has_channels_last(call.op, 0) ? transposed(y, with_channels_last) : y, call.output());
}

}  // namespace

void register_channels_last(OpRegistry& ops) {
  const auto add = [&](std::string_view name, Arity inputs, std::string_view attributes,
                       void (*types)(Inference&) = nullptr) {
    ops.add(name, {.domain = kContribDomain,
                   .inputs = inputs,
                   .attributes = attributes,
                   .types = types,
                   .shapes = channels_last_shapes,
                   .compute = channels_last});
  };
  add("NhwcConv", {2, 3}, "auto_pad dilations group kernel_shape pads strides");
  add("NhwcFusedConv", {2, 4}, "activation activation_params auto_pad dilations group kernel_shape pads strides");
  add("NhwcMaxPool", {1}, "auto_pad ceil_mode dilations kernel_shape pads strides");
  add("QLinearConv", {8, 9}, "auto_pad channels_last dilations group kernel_shape pads strides",
      [](Inference& node) { node.set_dtype(0, node.dtype(7)); });
}

}  // namespace tenspeed
