#include "passes/extended/expand_contrib.h"

#include <numeric>

#include "ops/schema.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

/// Without its bias, each of these is an activation.
Edge* biased_gelu(Builder& builder, const Node& node) {
  Operation gelu = node.operation;
  if (gelu.type == "BiasGelu") gelu.type = "Gelu";
  return builder.op(gelu, {plus(builder, node.input(0), node.input(1))});
}

Edge* transposed_operand(Builder& builder, const Node& node, size_t index) {
  const size_t rank = rank_of(node.input(index)).value();
  if (rank < 2) return node.input(index);
  std::vector<int64_t> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  if (node.operation.get_bool(index == 0 ? "transBatchA" : "transBatchB")) {
    std::rotate(axes.begin(), axes.begin() + 1, axes.end() - 1);
  }
  if (node.operation.get_bool(index == 0 ? "transA" : "transB")) std::swap(axes[rank - 2], axes.back());
  return builder.transpose(node.input(index), axes);
}

Edge* scaled_product(Builder& builder, const Node& node) {
  Edge* product = builder.op("MatMul", {transposed_operand(builder, node, 0), transposed_operand(builder, node, 1)});
  return builder.op("Mul", {product, builder.number(node.operation.get_float("alpha", 1))});
}

Edge* activate(Builder& builder, const Operation& op, Edge* x) {
  const std::string_view type = op.get_string("activation", "");
  const std::span<const float> listed = op.get_floats("activation_params");
  if (type.empty()) return x;
  if (type == "Clip") {
    Builder::Edges inputs{x};
    for (const float bound : listed) inputs.push_back(builder.number(bound));
    return builder.op(type, inputs);
  }
  if (type == "HardSwish") return builder.op("Mul", {x, builder.op("HardSigmoid", {x}, {{"alpha", 1.0F / 6}})});
  const Schema& schema = schema_of({"", std::string(type), Builder::kLeastOpset});
  Builder::Attributes attributes;
  size_t position = 0;
  for (const std::string name : {"alpha", "beta", "gamma"}) {
    const bool is_listed = position < listed.size();
    if (schema.attributes.find(name) != std::string_view::npos && (is_listed || op.has("activation_" + name))) {
      attributes.emplace_back(name, op.get_float("activation_" + name, is_listed ? listed[position] : 0));
    }
    ++position;
  }
  return builder.op(type, {x}, attributes);
}

/// FusedGemm and FusedConv.
Edge* activated_product(Builder& builder, const Node& node) {
  Builder::Attributes attributes = node.operation.attributes;
  std::erase_if(attributes, [](const auto& attribute) { return attribute.first.starts_with("activation"); });
  Builder::Edges inputs{node.input(0), node.input(1)};
  if (node.input(2) != nullptr) inputs.push_back(node.input(2));
  Edge* product = builder.op(node.operation.type == "FusedGemm" ? "Gemm" : "Conv", inputs, attributes);
  return activate(builder, node.operation, plus(builder, product, node.input(3)));
}

Builder::Recipe recipe_for(const Node& node) {
  const auto single = [&node](Edge* (*write)(Builder&, const Node&)) -> Builder::Recipe {
    return [&node, write](Builder& builder) { return Builder::Edges{write(builder, node)}; };
  };
  const std::string& type = node.operation.type;
  if ((type == "BiasGelu" || type == "FastGelu") && node.input(1) != nullptr) return single(biased_gelu);
  if (type == "FusedMatMul") return single(scaled_product);
  if (type == "FusedGemm" || type == "FusedConv") return single(activated_product);
  const Builder::Recipe attention = contrib_attention(node);
  return attention ? attention : contrib_norm(node);
}

}  // namespace

/// What ONNX Runtime's optimiser has fused is written out again, for our own fusions.
Rewrite expand_contrib(int64_t opset) {
  return [opset](const Node& root) -> std::optional<Patch> {
    if (root.operation.domain != kContribDomain || opset < Builder::kLeastOpset) return std::nullopt;
    Builder::Recipe recipe = is_float32(root.output()) && rank_of(root.output()) ? recipe_for(root) : nullptr;
    return recipe ? std::optional(Builder::patch(opset, std::move(recipe))) : std::nullopt;
  };
}

}  // namespace tenspeed::passes
