#include "ops/support/gate_functions.h"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "core/check.h"

namespace tenspeed {
namespace {

struct KnownFunction {
  std::string_view name;
  int parameters;
  GateFunction with_defaults;
};

constexpr KnownFunction kKnownFunctions[] = {
    {"Relu", 0, {[](double x, double, double) { return std::max(x, 0.0); }}},
    {"Tanh", 0, {[](double x, double, double) { return std::tanh(x); }}},
    {"Sigmoid", 0, {[](double x, double, double) { return 1 / (1 + std::exp(-x)); }}},
    {"Softsign", 0, {[](double x, double, double) { return x / (1 + std::abs(x)); }}},
    {"Softplus", 0, {[](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }}},
    {"LeakyRelu", 1, {[](double x, double a, double) { return x < 0 ? a * x : x; }, 0.01}},
    {"ThresholdedRelu", 1, {[](double x, double a, double) { return x > a ? x : 0; }, 1}},
    {"Elu", 1, {[](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }, 1}},
    {"Affine", 2, {[](double x, double a, double b) { return a * x + b; }, 1, 0}},
    {"ScaledTanh", 2, {[](double x, double a, double b) { return a * std::tanh(b * x); }, 1, 1}},
    {"HardSigmoid", 2, {[](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); }, 0.2, 0.5}},
};

/// Exporters differ in how they capitalise the names.
const KnownFunction& find_function(std::string_view name) {
  const auto same_letter = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  for (const KnownFunction& known : kKnownFunctions) {
    if (std::ranges::equal(known.name, name, same_letter)) return known;
  }
  fail(ErrorCode::InvalidArgument, "the activation '{}' is unknown", name);
}

void take_next(std::span<const float>& values, double& parameter) {
  if (values.empty()) return;
  parameter = values.front();
  values = values.subspan(1);
}

}  // namespace

GateFunctions gate_functions(const Operation& operation, size_t per_direction, size_t directions) {
  const std::span<const std::string> names = operation.get_strings("activations");
  const size_t count = per_direction * directions;
  require(names.empty() || names.size() >= count, "activations must have {} names, got {}", count, names.size());
  std::span<const float> alphas = operation.get_floats("activation_alpha");
  std::span<const float> betas = operation.get_floats("activation_beta");
  GateFunctions functions;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view usual = per_direction > 1 && i % per_direction == 0 ? "Sigmoid" : "Tanh";
    const KnownFunction& known = find_function(names.empty() ? usual : names[i]);
    functions.push_back(known.with_defaults);
    if (known.parameters > 0) take_next(alphas, functions.back().alpha);
    if (known.parameters > 1) take_next(betas, functions.back().beta);
  }
  return functions;
}

}  // namespace tenspeed
