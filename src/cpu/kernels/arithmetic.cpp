#include "cpu/kernels/vector_math.h"

namespace tenspeed::cpu::TENSPEED_ISA {
namespace {

template <class Function>
HWY_INLINE void map(const float* x, float* y, int64_t count, Function function) {
  for_each_batch(
      count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA { access.store(function(access.load(x + i)), y + i); });
}

template <class Function>
HWY_INLINE void zip(const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count,
                    Function function) {
  if (a_step == 0 && b_step == 0) {
    const Vector value = function(Batch<1>(*a), *b).at[0];
    for_each_vector(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA { access.store(value, y + i); });
  } else if (a_step == 0) {
    map(b, y, count, [=, first = *a](auto x) TENSPEED_INLINE_LAMBDA { return function(first, x); });
  } else if (b_step == 0) {
    map(a, y, count, [=, second = *b](auto x) TENSPEED_INLINE_LAMBDA { return function(x, second); });
  } else {
    for_each_batch(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
      access.store(function(access.load(a + i), access.load(b + i)), y + i);
    });
  }
}

/// Large angles, which are rare, pass through the vectors unchanged and then go to the C library.
template <bool kIsCosine>
HWY_NOINLINE void wave(const float* x, float* y, int64_t count) {
  Vector largest = zero();
  map(x, y, count, [&](auto angle) TENSPEED_INLINE_LAMBDA {
    const auto size = abs(angle);
    TENSPEED_UNROLL
    for (const Vector& vector : size.at) largest = hn::IfThenElse(vector > largest, vector, largest);
    return if_less(size, kMostWaveAngle, sine_or_cosine<kIsCosine>(angle), angle);
  });
  if (hn::AllTrue(kFloats, largest < splat(kMostWaveAngle))) return;
  for (int64_t i = 0; i < count; ++i) {
    if (__builtin_fabsf(y[i]) >= kMostWaveAngle) y[i] = kIsCosine ? __builtin_cosf(y[i]) : __builtin_sinf(y[i]);
  }
}

}  // namespace

void unary(UnaryOp op, const float* x, float* y, int64_t count) {
  switch (op) {
    case UnaryOp::Neg:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return negative(v); });
    case UnaryOp::Abs:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return abs(v); });
    case UnaryOp::Sqrt:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return sqrt(v); });
    case UnaryOp::Reciprocal:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return 1 / v; });
    case UnaryOp::Exp:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return exp(v); });
    case UnaryOp::Erf:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return erf(v); });
    case UnaryOp::Square:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return v * v; });
    case UnaryOp::Cube:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return v * v * v; });
    case UnaryOp::Sin:
      return wave<false>(x, y, count);
    case UnaryOp::Cos:
      return wave<true>(x, y, count);
    case UnaryOp::Log:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return log(v); });
    case UnaryOp::Softplus:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return softplus(v); });
    case UnaryOp::Mish:
      return map(x, y, count, [](auto v) TENSPEED_INLINE_LAMBDA { return mish(v); });
  }
}

void rescale(const float* x, const float* centre, const float* scale, const float* shift, int64_t step, float* y,
             int64_t count) {
  if (step == 0) {
    return map(x, y, count, [c = *centre, a = *scale, b = *shift](auto v) TENSPEED_INLINE_LAMBDA {
      return multiply_add(v - c, a, b);
    });
  }
  for_each_batch(count, [&](int64_t i, auto access) TENSPEED_INLINE_LAMBDA {
    const auto distance = access.load(x + i) - access.load(centre + i);
    access.store(multiply_add(distance, access.load(scale + i), access.load(shift + i)), y + i);
  });
}

void binary(BinaryOp op, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y, int64_t count) {
  const auto apply = [&](auto function) TENSPEED_INLINE_LAMBDA { zip(a, a_step, b, b_step, y, count, function); };
  switch (op) {
    case BinaryOp::Add:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA { return p + q; });
    case BinaryOp::Sub:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA { return p - q; });
    case BinaryOp::Mul:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA { return p * q; });
    case BinaryOp::Div:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA { return p / q; });
    case BinaryOp::Min:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA { return minimum(p, q); });
    case BinaryOp::Max:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA { return maximum(p, q); });
    case BinaryOp::PRelu:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA {
        const decltype(p * q) x = p;
        return if_less(x, 0, x * q, x);
      });
    case BinaryOp::Elu:
      return apply([](auto p, auto q) TENSPEED_INLINE_LAMBDA {
        const decltype(p * q) x = p;
        return if_less(x, 0, exp_minus_one(x) * q, x);
      });
  }
}

}  // namespace tenspeed::cpu::TENSPEED_ISA
