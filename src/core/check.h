#pragma once

#include <cstdint>
#include <string_view>

#include "core/format.h"
#include "tenspeed/error.h"

namespace tenspeed {

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code, std::string_view pattern, const Args&... arguments) {
  throw Error(code, format(pattern, arguments...));
}

/// Throws InvalidArgument unless the condition holds. The message is formatted only then.
template <class... Args>
void require(bool condition, std::string_view pattern, const Args&... arguments) {
  if (!condition) fail(ErrorCode::InvalidArgument, pattern, arguments...);
}

/// For a catch block: throws the current exception again as an Error, with "place: " before its message.
[[noreturn]] void rethrow_at(std::string_view place);

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} overflows", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} * {} overflows", a, b);
  return product;
}

/// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace tenspeed
