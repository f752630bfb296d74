#pragma once

// Running totals for the reductions and the cumulative operators. Each starts as the total of nothing.

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/numeric_cast.h"
#include "ops/support/scalar_math.h"

namespace tenspeed::reducer {

/// Floats accumulate in double, and integers wrap.
template <class T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <class T>
struct Sum {
  Total<T> total = 0;
  void add(T x) { total += static_cast<Total<T>>(x); }
  T result(int64_t /*count*/) const { return static_cast<T>(total); }
};

/// A mean always fits its type, so its total must not wrap.
template <class T>
struct Mean {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double, __int128>;
  Wide total = 0;
  void add(T x) { total += x; }
  T result(int64_t count) const {
    if (std::is_integral_v<T> && count == 0) return 0;
    return static_cast<T>(total / static_cast<Wide>(count));
  }
};

template <class T>
struct L1 : Sum<T> {
  void add(T x) { Sum<T>::add(scalar::kAbs(x)); }
};

template <class T>
struct SumSquare : Sum<T> {
  void add(T x) { this->total += static_cast<Total<T>>(x) * static_cast<Total<T>>(x); }
};

template <class T>
struct Product {
  Total<T> total = 1;
  void add(T x) { total *= static_cast<Total<T>>(x); }
  T result(int64_t /*count*/) const { return static_cast<T>(total); }
};

template <class T>
struct L2 {
  double total = 0;
  void add(T x) { total += static_cast<double>(x) * static_cast<double>(x); }
  T result(int64_t /*count*/) const { return numeric_cast<T>(std::sqrt(total)); }
};

template <class T>
struct LogSum {
  double total = 0;
  void add(T x) { total += static_cast<double>(x); }
  T result(int64_t /*count*/) const { return numeric_cast<T>(std::log(total)); }
};

/// Keeps the sum relative to the largest element so far, so that it cannot overflow.
template <class T>
struct LogSumExp {
  double largest = -std::numeric_limits<double>::infinity();
  double total = 0;

  void add(T element) {
    const auto x = static_cast<double>(element);
    if (x > largest) {
      total = total * std::exp(largest - x) + 1;
      largest = x;
    } else {
      total += x == largest ? 1 : std::exp(x - largest);  // equal infinities have no difference
    }
  }
  T result(int64_t /*count*/) const { return numeric_cast<T>(largest + std::log(total)); }
};

template <class T>
struct Max {
  using Limits = std::numeric_limits<T>;
  T largest = Limits::has_infinity ? scalar::kNegate(Limits::infinity()) : Limits::lowest();
  void add(T x) { largest = scalar::kMax(largest, x); }
  T result(int64_t /*count*/) const { return largest; }
};

template <class T>
struct Min {
  using Limits = std::numeric_limits<T>;
  T smallest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  void add(T x) { smallest = scalar::kMin(smallest, x); }
  T result(int64_t /*count*/) const { return smallest; }
};

/// How many neighbouring totals a kernel keeps on its stack, so that it reads whole cache lines.
constexpr int64_t kBlock = 64;

}  // namespace tenspeed::reducer
