#include <cmath>

#include "ops/support/binary.h"
#include "ops/support/scalar_math.h"
#include "ops/support/symbolic_math.h"
#include "ops/support/unary.h"

namespace tenspeed {
namespace {

void neg_shapes(Inference& node) {
  same_dims_as_input(node);
  std::optional<Dims> contents = node.contents(0);
  if (!contents) return;
  for (Dim& element : *contents) element = if_it_fits(symbolic::subtract(0, element), node.dtype(0));
  node.set_contents(0, std::move(*contents));
}

template <class Test>
void test_floats(Call& call, Test test) {
  const Tensor& input = call.input(0);
  require(is_floating(input.dtype()), "the input must be of a floating type, got {}", input);
  const Tensor wide = input.dtype() == DType::Float64 ? input : convert(input, DType::Float32);
  bool* y = call.output().data<bool>();
  dispatch(kFloats, wide.dtype(), [&]<class T>() {
    for (const T x : wide.span<T>()) *y++ = test(x);
  });
}

void is_nan(Call& call) {
  test_floats(call, [](auto x) { return std::isnan(x); });
}

void is_inf(Call& call) {
  const bool negative = call.op.get_bool("detect_negative", true);
  const bool positive = call.op.get_bool("detect_positive", true);
  test_floats(call, [=](auto x) { return std::isinf(x) && (x < 0 ? negative : positive); });
}

}  // namespace

void register_unary_math(OpRegistry& ops) {
  Schema neg = unary(1, kFloats | kSignedInts, scalar::kNegate);
  neg.shapes = neg_shapes;
  ops.add("Neg", neg);
  ops.add("Abs", unary(1, kNumbers, scalar::kAbs));
  ops.add("Sign", unary(9, kNumbers, []<class T>(T x) { return x > 0 ? T(1) : scalar::is_negative(x) ? T(-1) : x; }));
  ops.add("Ceil", unary(1, kFloats, [](auto x) { return std::ceil(x); }));
  ops.add("Floor", unary(1, kFloats, [](auto x) { return std::floor(x); }));
  ops.add("Round", unary(11, kFloats, [](auto x) { return std::rint(x); }));
  ops.add("Reciprocal", unary(1, kFloats, [](auto x) { return 1 / x; }));
  ops.add("Sqrt", unary(1, kFloats, [](auto x) { return std::sqrt(x); }));
  ops.add("Exp", unary(1, kFloats, [](auto x) { return std::exp(x); }));
  ops.add("Expm1", unary(29, kFloats, [](auto x) { return std::expm1(x); }));
  ops.add("Log", unary(1, kFloats, [](auto x) { return std::log(x); }));
  ops.add("Log1p", unary(29, kFloats, [](auto x) { return std::log1p(x); }));
  ops.add("Erf", unary(9, kNumbers, [](auto x) { return std::erf(x); }));
  ops.add("Sin", unary(7, kFloats, [](auto x) { return std::sin(x); }));
  ops.add("Cos", unary(7, kFloats, [](auto x) { return std::cos(x); }));
  ops.add("Tan", unary(7, kFloats, [](auto x) { return std::tan(x); }));
  ops.add("Asin", unary(7, kFloats, [](auto x) { return std::asin(x); }));
  ops.add("Acos", unary(7, kFloats, [](auto x) { return std::acos(x); }));
  ops.add("Atan", unary(7, kFloats, [](auto x) { return std::atan(x); }));
  ops.add("Sinh", unary(9, kFloats, [](auto x) { return std::sinh(x); }));
  ops.add("Cosh", unary(9, kFloats, [](auto x) { return std::cosh(x); }));
  ops.add("Tanh", unary(1, kFloats, [](auto x) { return std::tanh(x); }));
  ops.add("Asinh", unary(9, kFloats, [](auto x) { return std::asinh(x); }));
  ops.add("Acosh", unary(9, kFloats, [](auto x) { return std::acosh(x); }));
  ops.add("Atanh", unary(9, kFloats, [](auto x) { return std::atanh(x); }));
  ops.add("IsNaN", {.since = 9, .types = outputs_are<DType::Bool>, .shapes = same_dims_as_input, .compute = is_nan});
  ops.add("IsInf", {.since = 10,
                    .attributes = "detect_negative detect_positive",
                    .types = outputs_are<DType::Bool>,
                    .shapes = same_dims_as_input,
                    .compute = is_inf});
}

}  // namespace tenspeed
