#include "cuda/lowering/expressions.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/convert.h"
#include "cuda/lowering/recipe.h"
#include "ops/fused.h"

namespace tenspeed::cuda {
namespace {

static_assert(kGeluTanh == static_cast<int>(Activation::Kind::GeluTanh) &&
              kHardSwish == static_cast<int>(Activation::Kind::HardSwish));

enum class Types : uint8_t { Floats, Numbers, Bools, Any };

struct Formula {
  std::string_view op;
  Types types;  // of input 0
  std::string_view code;
  /// Whether it takes any number of inputs, two at a time.
  bool folds = false;
};

using enum Types;

constexpr Formula kFormulas[] = {
    {"Abs", Numbers, "magnitude({0})"},
    {"Acos", Floats, "acosf({0})"},
    {"Acosh", Floats, "acoshf({0})"},
    {"Add", Numbers, "{0} + {1}"},
    {"And", Bools, "{0} && {1}"},
    {"Asin", Floats, "asinf({0})"},
    {"Asinh", Floats, "asinhf({0})"},
    {"Atan", Floats, "atanf({0})"},
    {"Atanh", Floats, "atanhf({0})"},
    {"Ceil", Floats, "ceilf({0})"},
    {"Cos", Floats, "cosf({0})"},
    {"Cosh", Floats, "coshf({0})"},
    {"Div", Numbers, "{0} / checked_divisor(a.sink, {0}, {1})"},
    {"Equal", Any, "{0} == {1}"},
    {"Erf", Floats, "erff({0})"},
    {"Exp", Floats, "expf({0})"},
    {"Floor", Floats, "floorf({0})"},
    {"Greater", Numbers, "{0} > {1}"},
    {"GreaterOrEqual", Numbers, "{0} >= {1}"},
    {"IsNaN", Floats, "{0} != {0}"},
    {"Less", Numbers, "{0} < {1}"},
    {"LessOrEqual", Numbers, "{0} <= {1}"},
    {"Log", Floats, "logf({0})"},
    {"Max", Numbers, "maximum({0}, {1})", true},
    {"Min", Numbers, "minimum({0}, {1})", true},
    {"Mish", Floats, "{0} * tanhf(softplus({0}))"},
    {"Mul", Numbers, "{0} * {1}"},
    {"Neg", Numbers, "negated({0})"},
    {"Not", Bools, "!{0}"},
    {"Or", Bools, "{0} || {1}"},
    {"PRelu", Floats, "{0} < 0 ? {0} * {1} : {0}"},
    {"Pow", Floats, "{1} == 2 ? {0} * {0} : {1} == 3 ? {0} * {0} * {0} : powf({0}, static_cast<float>({1}))"},
    {"Reciprocal", Floats, "1 / {0}"},
    {"Relu", Numbers, "{0} < 0 ? 0 : {0}"},
    {"Round", Floats, "rintf({0})"},
    {"Sign", Numbers, "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"},
    {"Sin", Floats, "sinf({0})"},
    {"Sinh", Floats, "sinhf({0})"},
    {"Softplus", Floats, "softplus({0})"},
    {"Softsign", Floats, "{0} / (1 + fabsf({0}))"},
    {"Sqrt", Floats, "sqrtf({0})"},
    {"Sub", Numbers, "{0} - {1}"},
    {"Sum", Floats, "({0} + {1})", true},
    {"Tan", Floats, "tanf({0})"},
    {"Where", Bools, "{0} ? {1} : {2}"},
    {"Xor", Bools, "{0} != {1}"},
};

const Formula* formula_of(const Node& node) {
  const auto* found = std::ranges::find(kFormulas, node.operation.type, &Formula::op);
  return node.operation.domain.empty() && found != std::end(kFormulas) ? found : nullptr;
}

std::string number(float value) { return format("float_of_bits({:#x}U)", std::bit_cast<uint32_t>(value)); }

void need_types(Types types, DType dtype) {
  const bool fits = types == Floats ? is_float(dtype) : types == Any || (types == Bools) == (dtype == DType::Bool);
  need(fits, "it has no kernel for {}", dtype);
}

std::string clip(const Node& node, std::span<const std::string> x) {
  const DType dtype = node.input(0)->type.dtype;
  need(is_float(dtype) || is_integer(dtype), "it has no kernel for {}", dtype);
  const auto bound = [&](size_t input, std::string_view attribute, float largest, std::string_view limit) {
    if (node.input(input) != nullptr) return x[input];
    return is_float(dtype) ? number(node.operation.get_float(attribute, largest))
                           : format("{}<{}>()", limit, type_name(dtype));
  };
  constexpr float kLargest = std::numeric_limits<float>::max();
  return format("clamp({}, {}, {})", x[0], bound(1, "min", -kLargest, "lowest"), bound(2, "max", kLargest, "highest"));
}

std::string quantization(const Node& node, std::span<const std::string> x) {
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    const Edge* edge = node.input(i);
    need(edge == nullptr || (edge->type.dims && product(*edge->type.dims) == 1),
         "it takes one scale for the whole tensor");
  }
  const bool quantizes = node.operation.is("QuantizeLinear");
  const DType bytes = (quantizes ? node.output() : node.input(0))->type.dtype;
  need(bytes == DType::Int8 || bytes == DType::UInt8, "it has no kernel for {}", bytes);
  need_types(Floats, node.input(1)->type.dtype);
  const std::string zero = node.input(2) != nullptr ? x[2] : "0";
  if (!quantizes) return format("({} - {}) * {}", x[0], zero, x[1]);
  need(node.input(0)->type.dtype == DType::Float32 && !node.operation.has("precision"), "it quantises only float32");
  return format("cast<int>(clamp<float>(rintf({0} / {1}) + {2}, lowest<{3}>(), highest<{3}>()))", x[0], x[1], zero,
                type_name(bytes));
}

/// Those of floats that have attributes.
std::string with_attributes(const Node& node, std::span<const std::string> x) {
  const Operation& op = node.operation;
  const auto attribute = [&](std::string_view name, float fallback) { return number(op.get_float(name, fallback)); };
  if (op.is("Elu")) return format("{0} < 0 ? {1} * expm1f({0}) : {0}", x[0], attribute("alpha", 1));
  if (op.is("Celu")) return format("{0} < 0 ? {1} * expm1f({0} / {1}) : {0}", x[0], attribute("alpha", 1));
  if (op.is("ThresholdedRelu")) return format("{0} > {1} ? {0} : 0", x[0], attribute("alpha", 1));
  if (op.is("Selu")) {
    return format("{2} * ({0} < 0 ? {1} * expm1f({0}) : {0})", x[0], attribute("alpha", 1.6732632F),
                  attribute("gamma", 1.050701F));
  }
  if (op.is("IsInf")) {
    return format("({0} == infinity() && {1}) || ({0} == -infinity() && {2})", x[0],
                  op.get_bool("detect_positive", true), op.get_bool("detect_negative", true));
  }
  if (op.is("Mod")) return format("remainder_of(a.sink, {}, {}, {})", x[0], x[1], op.get_bool("fmod"));
  if (op.is("Mean")) return format("({}) / {}", join(x, " + "), x.size());
  return expression_of(fused::activation_of(node).value(), x[0]);
}

}  // namespace

bool is_mapped(const Node& node) {
  // Before opset 7, broadcasting and some defaults were different.
  if (node.operation.domain.empty() && node.operation.opset < 7) return false;
  return formula_of(node) != nullptr || (!node.body && fused::activation_of(node)) ||
         is_one_of(node, {"Cast", "Celu", "Clip", "DequantizeLinear", "Elu", "IsInf", "Mean", "Mod", "QuantizeLinear",
                          "Selu", "ThresholdedRelu"});
}

std::string expression_of(const Activation& activation, const std::string& input) {
  return format("activate({}, {}, {}, {})", static_cast<int>(activation.kind), number(activation.alpha),
                number(activation.beta), input);
}

std::string expression_of(const Node& node, std::span<const std::string> inputs) {
  need(is_mapped(node), "it has no kernel for {}", node.operation);
  need_number(node.output());
  for (const Edge* input : node.inputs()) {
    if (input != nullptr) need_number(input);
  }
  const Operation& op = node.operation;
  const DType dtype = node.input(0)->type.dtype;
  if (op.is("Cast")) return format("cast<{}>({})", type_name(node.output()->type.dtype), inputs[0]);
  if (op.is("Clip")) return clip(node, inputs);
  if (op.is("QuantizeLinear") || op.is("DequantizeLinear")) return quantization(node, inputs);
  // A fused body has not been checked by the shape rules.
  const size_t first = op.is("Where") ? 1 : 0;
  for (size_t i = first + 1; i < inputs.size() && !op.is("Pow"); ++i) {
    need(node.input(i) != nullptr && node.input(i)->type.dtype == node.input(first)->type.dtype,
         "its inputs differ in type");
  }
  const Formula* formula = formula_of(node);
  need_types(formula != nullptr ? formula->types : op.is("Mod") && is_integer(dtype) ? Numbers : Floats, dtype);
  if (formula == nullptr) return with_attributes(node, inputs);
  const auto at = [&](size_t i) { return inputs[std::min(i, inputs.size() - 1)]; };
  if (!formula->folds) return format(formula->code, at(0), at(1), at(2));
  std::string code = inputs[0];
  for (const std::string& input : inputs.subspan(1)) code = format(formula->code, code, input);
  return code;
}

std::string literal(const Tensor& tensor) {
  if (is_float(tensor.dtype())) return number(static_cast<float>(double_at(tensor)));
  if (tensor.dtype() == DType::Float64)
    return format("double_of_bits({:#x}ULL)", std::bit_cast<uint64_t>(double_at(tensor)));
  const uint64_t bits = tensor.dtype() == DType::UInt64 ? *tensor.data<uint64_t>() : int_at(tensor);
  return format("static_cast<{}>({:#x}ULL)", type_name(tensor.dtype()), bits);
}

}  // namespace tenspeed::cuda
