#include <cmath>
#include <limits>

#include "core/numeric_cast.h"
#include "ops/support/binary.h"
#include "ops/support/scalar_math.h"
#include "ops/support/symbolic_math.h"

namespace tenspeed {
namespace {

template <class T>
void require_divisible(T a, T b) {
  require(b != 0, "integer division by zero");
  if constexpr (std::is_signed_v<T>) {
    require(b != -1 || a != std::numeric_limits<T>::min(), "the integer division {} / -1 overflows", int64_t{a});
  }
}

constexpr auto kDivide = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) require_divisible(a, b);
  return static_cast<T>(a / b);
};

constexpr auto kTruncatedRemainder = []<class T>(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    require_divisible(a, b);
    return static_cast<T>(a % b);
  } else {
    return std::fmod(a, b);
  }
};

constexpr auto kFlooredRemainder = []<class T>(T a, T b) {
  const T rest = kTruncatedRemainder(a, b);
  if (rest == 0) return scalar::is_negative(b) ? scalar::kNegate(T(0)) : T(0);
  return scalar::is_negative(rest) == scalar::is_negative(b) ? rest : static_cast<T>(rest + b);
};

void mod(Call& call) {
  const int64_t truncates = call.op.get_int("fmod", 0);
  require(truncates == 0 || truncates == 1, "fmod must be 0 or 1, got {}", truncates);
  if (truncates == 1) return combine_inputs(call, kNumbers, kTruncatedRemainder);
  combine_inputs(call, kNumbers, kFlooredRemainder);
}

/// Exact, where a detour through double would lose the low bits.
template <class T, class Exponent>
T integer_power(T base, Exponent exponent) {
  if (scalar::is_negative(exponent)) {
    require(base != 0, "the integer 0 is raised to a negative power");
    if (base != 1 && base != -1) return 0;
    return exponent % 2 == 0 ? 1 : base;
  }
  T result = 1;
  for (; exponent != 0; exponent /= 2, base = scalar::kMultiply(base, base)) {
    if (exponent % 2 != 0) result = scalar::kMultiply(result, base);
  }
  return result;
}

constexpr auto kPower = []<class T, class Exponent>(T base, Exponent exponent) -> T {
  if constexpr (std::is_integral_v<T> && std::is_integral_v<Exponent>) {
    return integer_power(base, exponent);
  } else {
    return exponent == 2 ? scalar::kMultiply(base, base) : numeric_cast<T>(std::pow(base, exponent));
  }
};

void power(Call& call) {
  BinaryRow row = nullptr;
  dispatch(kFloats | TypeList<int32_t, int64_t>(), call.input(0).dtype(), [&]<class T>() {
    dispatch(kNumbers, call.input(1).dtype(),
             [&]<class Exponent>() { row = binary_row<T, Exponent, decltype(kPower)>; });
  });
  combine_inputs(call, row);
}

void mean(Call& call) {
  combine_inputs(call, kFloats, scalar::kAdd);
  dispatch(kFloats, call.output().dtype(), [&]<class T>() {
    for (T& sum : call.output().span<T>()) sum /= static_cast<T>(call.input_count());
  });
}

Schema variadic(Schema schema) {
  schema.inputs = {1, Arity::kAny};
  schema.attributes = "";
  return schema;
}

}  // namespace

void register_arithmetic(OpRegistry& ops) {
  ops.add("Add", binary(1, kNumbers, scalar::kAdd, broadcast_with_contents<symbolic::add>));
  ops.add("Sub", binary(1, kNumbers, scalar::kSubtract, broadcast_with_contents<symbolic::subtract>));
  ops.add("Mul", binary(1, kNumbers, scalar::kMultiply, broadcast_with_contents<symbolic::multiply>));
  ops.add("Div", binary(1, kNumbers, kDivide, broadcast_with_contents<symbolic::divide>));
  ops.add("Mod", {.since = 10,
                  .inputs = {2},
                  .attributes = "fmod",
                  .shapes = broadcast_with_contents<symbolic::remainder>,
                  .compute = mod,
                  .widen = true});
  ops.add("Pow",
          {.inputs = {2}, .attributes = "axis broadcast", .shapes = broadcast_dims, .compute = power, .widen = true});
  ops.add("Min", variadic(binary(1, kNumbers, scalar::kMin, broadcast_with_contents<symbolic::minimum>)));
  ops.add("Max", variadic(binary(1, kNumbers, scalar::kMax, broadcast_with_contents<symbolic::maximum>)));
  ops.add("Sum", variadic(binary(1, kFloats, scalar::kAdd)));
  ops.add("Mean", variadic({.shapes = broadcast_same_dtype, .compute = mean, .widen = true}));
}

}  // namespace tenspeed
