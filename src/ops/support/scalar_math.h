#pragma once

// Arithmetic on one element as the operators define it: integers wrap, and NaN propagates.

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace tenspeed::scalar {

/// A type in which T's arithmetic cannot overflow into undefined behaviour.
template <class T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;

template <class T>
bool is_nan(const T& x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

constexpr auto kAdd = []<class T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b)); };
constexpr auto kSubtract = []<class T>(T a, T b) { return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b)); };
constexpr auto kMultiply = []<class T>(T a, T b) {
  const Wrapping<T> product = Wrapping<T>(a) * Wrapping<T>(b);
  return static_cast<T>(product);
};
constexpr auto kNegate = []<class T>(T x) { return static_cast<T>(-Wrapping<T>(x)); };
constexpr auto kMin = []<class T>(T a, T b) { return b < a || is_nan(b) ? b : a; };
constexpr auto kMax = []<class T>(T a, T b) { return b > a || is_nan(b) ? b : a; };

constexpr auto kAbs = []<class T>(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::abs(x);
  return is_negative(x) ? kNegate(x) : x;
};

/// A total order, with NaN above all numbers.
template <class T>
bool sorts_before(const T& a, const T& b) {
  return a < b || (is_nan(b) && !is_nan(a));
}

}  // namespace tenspeed::scalar
