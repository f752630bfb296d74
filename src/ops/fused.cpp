#include "ops/fused.h"

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/convert.h"
#include "ops/schema.h"

namespace tenspeed::fused {
namespace {

using Kind = Activation::Kind;

constexpr std::string_view kKindNames[] = {"None",        "Relu",      "Clip", "LeakyRelu", "Sigmoid", "Tanh",
                                           "HardSigmoid", "HardSwish", "Silu", "Gelu",      "GeluTanh"};

std::optional<float> scalar_input(const Node& node, size_t index) {
  const ConstantPtr& constant = node.input(index)->constant();
  if (!constant || constant->size() != 1 || constant->shape().size() > 1) return std::nullopt;
  if (!is_floating(constant->dtype()) && !is_integer(constant->dtype())) return std::nullopt;
  return static_cast<float>(double_at(constant->tensor()));
}

std::optional<Activation> clip_of(const Node& node) {
  const auto bound = [&](size_t index, std::string_view attribute, float fallback) -> std::optional<float> {
    if (node.input(index) == nullptr) return node.operation.get_float(attribute, fallback);
    return scalar_input(node, index);
  };
  const std::optional<float> low = bound(1, "min", std::numeric_limits<float>::lowest());
  const std::optional<float> high = bound(2, "max", std::numeric_limits<float>::max());
  if (!low || !high || !(*low <= *high)) return std::nullopt;
  return Activation{Kind::Clip, *low, *high};
}

std::optional<Activation> contrib_activation(const Operation& op) {
  if (op.type == "Gelu") return Activation{Kind::Gelu};
  if (op.type == "FastGelu") return Activation{Kind::GeluTanh};
  if (op.type == "QuickGelu") return Activation{Kind::Silu, op.get_float("alpha", 1.702F)};
  return std::nullopt;
}

}  // namespace

void set_activation(Operation& operation, const Activation& activation, std::string_view prefix) {
  const std::string start(prefix);
  operation.set(start + "activation", std::string(kKindNames[static_cast<size_t>(activation.kind)]));
  operation.set(start + "alpha", activation.alpha);
  operation.set(start + "beta", activation.beta);
}

Activation get_activation(const Operation& operation, std::string_view prefix) {
  if (operation.domain != kDomain) return {};
  const std::string start(prefix);
  const std::string_view name = operation.get_string(start + "activation", kKindNames[0]);
  const auto* found = std::ranges::find(kKindNames, name);
  require(found != std::end(kKindNames), "the activation '{}' is unknown", name);
  return {static_cast<Kind>(found - kKindNames), operation.get_float(start + "alpha", 0),
          operation.get_float(start + "beta", 0)};
}

std::optional<Activation> activation_of(const Node& node) {
  const Operation& op = node.operation;
  if (is(op, kActivation)) return get_activation(op);
  if (op.is("Relu")) return Activation{Kind::Relu};
  if (op.is("Clip")) return clip_of(node);
  if (op.is("LeakyRelu")) return Activation{Kind::LeakyRelu, op.get_float("alpha", 0.01F)};
  if (op.is("Sigmoid")) return Activation{Kind::Sigmoid};
  if (op.is("Tanh")) return Activation{Kind::Tanh};
  if (op.is("HardSigmoid")) {
    return Activation{Kind::HardSigmoid, op.get_float("alpha", 0.2F), op.get_float("beta", 0.5F)};
  }
  if (op.is("HardSwish")) return Activation{Kind::HardSwish, 1.0F / 6, 0.5F};
  if (op.is("Swish")) return Activation{Kind::Silu, op.get_float("alpha", 1)};
  if (op.is("Gelu")) {
    const std::string_view approximation = op.get_string("approximate", "none");
    if (approximation == "none") return Activation{Kind::Gelu};
    if (approximation == "tanh") return Activation{Kind::GeluTanh};
  }
  return op.domain == kContribDomain && node.input(1) == nullptr ? contrib_activation(op) : std::nullopt;
}

bool is_elementwise(const Node& node) {
  const Operation& op = node.operation;
  if (!op.domain.empty()) return op.domain == kContribDomain && activation_of(node).has_value();
  // Before opset 7, broadcasting had other rules.
  if (op.has("broadcast")) return false;
  const auto is_one_of = [&](std::initializer_list<std::string_view> types) {
    return std::ranges::find(types, op.type) != types.end();
  };
  if (is_one_of({"Add", "Sub", "Mul", "Div", "Min", "Max"})) return node.inputs().size() == 2;
  if (op.is("PRelu") || op.is("Selu")) return op.opset >= 7;  // before, Selu had other defaults
  if (op.is("Pow")) {
    const std::optional<float> exponent = scalar_input(node, 1);
    return exponent == 2.0F || exponent == 3.0F;
  }
  return is_one_of(
             {"Neg", "Abs", "Sqrt", "Reciprocal", "Exp", "Log", "Erf", "Sin", "Cos", "Softplus", "Mish", "Elu"}) ||
         activation_of(node).has_value();
}

}  // namespace tenspeed::fused
