#include <numeric>

#include "ops/schema.h"
#include "passes/extended/expand_contrib.h"
#include "passes/quantized/quantizers.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

constexpr int64_t kFirstQuantizedOpset = 10;

using Writer = Edge* (*)(Builder& builder, const Node& node);

bool has_one_element(const Edge* edge) { return rank_of(edge) && product(*edge->type.dims) == 1; }

Edge* as_scalar(Builder& builder, Edge* x) { return builder.op("Reshape", {x, builder.ints({})}); }

/// By the scale at that input and the zero point after it, which is zero if it is omitted.
Edge* converted(Builder& builder, std::string_view type, Edge* x, const Node& node, size_t scale) {
  Edge* zero = node.input(scale + 1);
  return builder.op(type, {x, as_scalar(builder, node.input(scale)),
                           zero != nullptr ? as_scalar(builder, zero)
                                           : builder.constant(Tensor::zeros(node.output()->type.dtype, {}))});
}

/// For the operators that can have their channels last.
Edge* move_channels(Builder& builder, const Node& node, Edge* x, bool to_front) {
  if (!node.operation.get_bool("channels_last")) return x;
  std::vector<int64_t> axes(*rank_of(node.output()));
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, to_front ? axes.end() - 1 : axes.begin() + 2, axes.end());
  return builder.transpose(x, axes);
}

/// QLinearConv and QLinearMatMul.
Edge* requantized_product(Builder& builder, const Node& node) {
  const bool is_conv = node.operation.type == "QLinearConv";
  Builder::Attributes attributes = node.operation.attributes;
  std::erase_if(attributes, [](const auto& attribute) { return attribute.first == "channels_last"; });
  Edge* x = move_channels(builder, node, node.input(0), true);
  Edge* sums = builder.op(is_conv ? "ConvInteger" : "MatMulInteger", {x, node.input(3), node.input(2), node.input(5)},
                          attributes);
  Edge* scale = builder.op("Mul", {as_scalar(builder, node.input(1)), node.input(4)});
  Edge* bias = node.input(8);
  for (Edge** list : {&scale, &bias}) {
    if (is_conv && *list != nullptr) *list = along_channels(builder, *list, *rank_of(node.output()));
  }
  Edge* y = converted(builder, "QuantizeLinear", scaled_sums(builder, sums, bias, scale), node, 6);
  return move_channels(builder, node, y, false);
}

Edge* dynamic_product(Builder& builder, const Node& node) {
  const Builder::Edges a = builder.op_with_outputs("DynamicQuantizeLinear", {node.input(0)}, 3);
  return plus(builder, scaled_product(builder, {a[0], a[1], a[2]}, {node.input(1), node.input(2), node.input(3)}),
              node.input(4));
}

Edge* product_to_float(Builder& builder, const Node& node) {
  Edge* product = scaled_product(builder, {node.input(0), node.input(2), node.input(4)},
                                 {node.input(1), node.input(3), node.input(5)});
  return plus(builder, product, node.input(6));
}

Edge* quantized_gemm(Builder& builder, const Node& node) {
  const auto oriented = [&](size_t input, std::string_view attribute) {
    return node.operation.get_bool(attribute) ? builder.transpose(node.input(input), {1, 0}) : node.input(input);
  };
  Edge* a_scale = builder.op("Mul", {node.input(1), builder.number(node.operation.get_float("alpha", 1))});
  Edge* y = scaled_product(builder, {oriented(0, "transA"), a_scale, node.input(2)},
                           {oriented(3, "transB"), node.input(4), node.input(5)}, node.input(6));
  return node.input(8) != nullptr ? converted(builder, "QuantizeLinear", y, node, 7) : y;
}

/// The operator that a QLinear one is named after, with its attributes as the builder's opset wants them.
Edge* float_form(Builder& builder, const Node& node, Builder::Edges inputs) {
  const std::string type = node.operation.type.substr(std::string_view("QLinear").size());
  Builder::Attributes attributes = node.operation.attributes;
  const bool takes_axes = type == "ReduceMean" && builder.opset() >= 18;
  std::erase_if(attributes, [&](const auto& attribute) {
    return attribute.first == "channels_last" || attribute.first == "opset" ||
           (takes_axes && attribute.first == "axes");
  });
  const std::span<const int64_t> axes = node.operation.get_ints("axes");
  if (takes_axes && !axes.empty()) inputs.push_back(builder.ints({axes.begin(), axes.end()}));
  if (type == "Softmax") attributes = {{"axis", int64_t{-1}}};
  return builder.op(type, inputs, attributes);
}

Edge* between_conversions(Builder& builder, const Node& node) {
  const bool is_concat = node.operation.type == "QLinearConcat";
  const bool is_where = node.operation.type == "QLinearWhere";
  const bool is_binary = is_where || node.operation.type == "QLinearAdd" || node.operation.type == "QLinearMul";
  const size_t first = is_concat ? 2 : is_where ? 1 : 0;
  const size_t end = is_concat ? node.inputs().size() : first + (is_binary ? 6 : 3);
  Builder::Edges inputs;
  if (is_where) inputs.push_back(node.input(0));
  for (size_t i = first; i < end; i += 3) {
    inputs.push_back(
        converted(builder, "DequantizeLinear", move_channels(builder, node, node.input(i), true), node, i + 1));
  }
  Edge* y = converted(builder, "QuantizeLinear", float_form(builder, node, inputs), node, is_concat ? 0 : end);
  return move_channels(builder, node, y, false);
}

bool is_softmax_of_rows(const Node& node) {
  const int64_t axis = node.operation.get_int("axis", node.operation.get_int("opset", 17) < 13 ? 1 : -1);
  return axis == -1 || axis + 1 == static_cast<int64_t>(*rank_of(node.output()));
}

Writer product_writer(const Node& node) {
  if (!has_one_element(node.input(1))) return nullptr;
  for (const size_t i : {0, 3}) {
    if (!fused::is_bytes(node.input(i)) || rank_of(node.input(i)) < 2 || !is_float32(node.input(i + 1))) return nullptr;
  }
  return fused::is_bytes(node.output()) && is_float32(node.input(6)) ? requantized_product : nullptr;
}

Writer standard_writer(const Node& node) {
  return is_one_of(node, {"QLinearConv", "QLinearMatMul"}) ? product_writer(node) : nullptr;
}

Writer contrib_writer(const Node& node) {
  const std::string& type = node.operation.type;
  if (type == "QLinearConv") return product_writer(node);
  if (type == "QGemm") return quantized_gemm;
  if (type == "DynamicQuantizeMatMul") return dynamic_product;
  if (type == "MatMulIntegerToFloat") return is_float32(node.output()) ? product_to_float : nullptr;
  if (type == "QLinearSoftmax" && !is_softmax_of_rows(node)) return nullptr;
  return type.starts_with("QLinear") ? between_conversions : nullptr;
}

}  // namespace

/// The operator form of a quantised model is written in the terms that the QDQ form comes to as well.
Rewrite expand_quantized(int64_t opset) {
  return [opset](const Node& root) -> std::optional<Patch> {
    // The result has a rank only if the node has passed its shape rule.
    if (!rank_of(root.output()) || opset < kFirstQuantizedOpset) return std::nullopt;
    const bool is_contrib = root.operation.domain == kContribDomain && opset >= Builder::kLeastOpset;
    const Writer write = is_contrib ? contrib_writer(root) : standard_writer(root);
    if (write == nullptr) return std::nullopt;
    return Builder::patch(opset, [&root, write](Builder& builder) { return Builder::Edges{write(builder, root)}; });
  };
}

}  // namespace tenspeed::passes
