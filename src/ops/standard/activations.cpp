#include <cmath>
#include <limits>
#include <numbers>

#include "ops/support/binary.h"
#include "ops/support/expect.h"
#include "ops/support/scalar_math.h"
#include "ops/support/unary.h"

namespace tenspeed {
namespace {

template <class T>
T clamp(T x, T low, T high) {
  const T raised = x < low ? low : x;
  return raised > high ? high : raised;
}

template <class T>
T sigmoid(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T>
T softplus(T x) {
  return (x > 0 ? x : 0) + std::log1p(std::exp(-std::abs(x)));
}

void clip_shapes(Inference& node) {
  require_same_dtype(node);
  expect_one_element(node, 1, "min");
  expect_one_element(node, 2, "max");
  same_dims_as_input(node);
}

void clip(Call& call) {
  dispatch(kNumbers, call.input(0).dtype(), [&]<class T>() {
    const auto bound = [&](size_t input, std::string_view attribute, T fallback) {
      if (call.has_input(input)) return *call.input(input).data<T>();
      return call.op.has(attribute) ? numeric_cast<T>(call.op.get_float(attribute)) : fallback;
    };
    const T low = bound(1, "min", std::numeric_limits<T>::lowest());
    const T high = bound(2, "max", std::numeric_limits<T>::max());
    map_elements(call, TypeList<T>(), [=](T x) { return clamp(x, low, high); });
  });
}

void leaky_relu(Call& call) {
  const float alpha = call.op.get_float("alpha", 0.01F);
  map_elements(call, kFloats, [=](auto x) { return x < 0 ? alpha * x : x; });
}

void thresholded_relu(Call& call) {
  const float alpha = call.op.get_float("alpha", 1);
  map_elements(call, kFloats, [=](auto x) { return x > alpha ? x : 0; });
}

void elu(Call& call) {
  const float alpha = call.op.get_float("alpha", 1);
  map_elements(call, kFloats, [=](auto x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

void celu(Call& call) {
  const float alpha = call.op.get_float("alpha", 1);
  map_elements(call, kFloats, [=](auto x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
}

void selu(Call& call) {
  const float alpha = call.op.get_float("alpha", call.op.opset < 6 ? 1.6732F : 1.67326319217681884765625F);
  const float gamma = call.op.get_float("gamma", call.op.opset < 6 ? 1.0507F : 1.05070102214813232421875F);
  map_elements(call, kFloats, [=](auto x) { return gamma * (x < 0 ? alpha * std::expm1(x) : x); });
}

void hard_sigmoid(Call& call) {
  const float alpha = call.op.get_float("alpha", 0.2F);
  const float beta = call.op.get_float("beta", 0.5F);
  map_elements(call, kFloats, [=]<class T>(T x) { return clamp<T>(alpha * x + beta, 0, 1); });
}

void shrink(Call& call) {
  const double bias = call.op.get_float("bias", 0);
  const double threshold = call.op.get_float("lambd", 0.5F);
  map_elements(call, kNumbers, [=](auto element) {
    const auto x = static_cast<double>(element);
    if (x < -threshold) return x + bias;
    return x > threshold ? x - bias : 0;
  });
}

void swish(Call& call) {
  const float alpha = call.op.get_float("alpha", 1);
  map_elements(call, kFloats, [=](auto x) { return x * sigmoid(alpha * x); });
}

bool approximates_with_tanh(const Operation& operation) {
  return choice_index(operation, "approximate", {"none", "tanh"}) == 1;
}

void gelu_shapes(Inference& node) {
  approximates_with_tanh(node.op);
  same_dims_as_input(node);
}

// Both forms avoid adding 1 to something near -1, which would lose the negative tail.
void gelu(Call& call) {
  if (!approximates_with_tanh(call.op)) {
    return map_elements(call, kFloats, []<class T>(T x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>); });
  }
  map_elements(call, kFloats, []<class T>(T x) {
    constexpr auto kScale = static_cast<T>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    return x * sigmoid(kScale * (x + static_cast<T>(0.044715) * x * x * x));
  });
}

void prelu_shapes(Inference& node) {
  broadcast_same_dtype(node);
  expect_dims(node, 0, "X, to which the slope is broadcast,", node.output(0).dims.value());
  same_dims_as_input(node);
}

void gated_shapes(Inference& node) {
  require_same_dtype(node);
  approximates_with_tanh(node.op);
  expect_dims(node, 1, "B", node.dims(0));
  same_dims_as_input(node);
}

template <void (*kActivation)(Call&)>
Schema gated(int64_t since, std::string_view attributes) {
  const auto compute = [](Call& call) {
    kActivation(call);
    Tensor& y = call.output();
    combine(call.op, y, call.input(1), y, row_for(kFloats, y.dtype(), scalar::kMultiply));
  };
  return {.since = since,
          .inputs = {2},
          .attributes = attributes,
          .shapes = gated_shapes,
          .compute = compute,
          .widen = true};
}

}  // namespace

void register_activations(OpRegistry& ops) {
  ops.add("Relu", unary(1, kFloats | kSignedInts, []<class T>(T x) { return x < 0 ? T(0) : x; }));
  ops.add("Sigmoid", unary(1, kFloats, [](auto x) { return sigmoid(x); }));
  ops.add("HardSwish", unary(14, kFloats, []<class T>(T x) { return x * clamp<T>(x / 6 + T(0.5), 0, 1); }));
  ops.add("Softplus", unary(1, kFloats, [](auto x) { return softplus(x); }));
  ops.add("Softsign", unary(1, kFloats, [](auto x) { return x / (1 + std::abs(x)); }));
  ops.add("Mish", unary(18, kFloats, [](auto x) { return x * std::tanh(softplus(x)); }));
  ops.add("LeakyRelu", unary(1, "alpha", leaky_relu));
  ops.add("ThresholdedRelu", unary(10, "alpha", thresholded_relu));
  ops.add("Elu", unary(1, "alpha", elu));
  ops.add("Celu", unary(12, "alpha", celu));
  ops.add("Selu", unary(1, "alpha gamma", selu));
  ops.add("HardSigmoid", unary(1, "alpha beta", hard_sigmoid));
  ops.add("Shrink", unary(9, "bias lambd", shrink));
  ops.add("Swish", unary(24, "alpha", swish));
  ops.add("Gelu", {.since = 20, .attributes = "approximate", .shapes = gelu_shapes, .compute = gelu, .widen = true});
  ops.add("Clip", unary(1, "min max", clip));
  ops.add("Clip", {.since = 11, .inputs = {1, 3}, .shapes = clip_shapes, .compute = clip, .widen = true});
  ops.add("SwiGLU", gated<swish>(28, "alpha"));
  ops.add("GeGLU", gated<gelu>(29, "approximate"));

  const auto prelu = [](auto x, auto slope) { return scalar::is_negative(x) ? scalar::kMultiply(x, slope) : x; };
  Schema prelu_schema = binary(1, kNumbers, prelu, prelu_shapes);
  prelu_schema.attributes = "";
  ops.add("PRelu", prelu_schema);
}

}  // namespace tenspeed
