#include "ops/support/symbolic_math.h"

#include <limits>

namespace tenspeed::symbolic {
namespace {

/// Dim's arithmetic assumes that nothing wraps, which is fair for sizes but not for hashes and sentinels.
bool is_huge(const Dim& dim) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  return dim.is_constant() && (dim.value() > kLargest || dim.value() < -kLargest);
}

bool may_wrap(const Dim& a, const Dim& b) { return is_huge(a) || is_huge(b); }

}  // namespace

Dim add(const Dim& a, const Dim& b) { return may_wrap(a, b) ? Dim::unknown() : a + b; }
Dim subtract(const Dim& a, const Dim& b) { return may_wrap(a, b) ? Dim::unknown() : a - b; }
Dim multiply(const Dim& a, const Dim& b) { return may_wrap(a, b) ? Dim::unknown() : a * b; }
Dim minimum(const Dim& a, const Dim& b) { return min(a, b); }
Dim maximum(const Dim& a, const Dim& b) { return max(a, b); }

Dim divide(const Dim& a, const Dim& b) {
  if (b == 0 || may_wrap(a, b)) return Dim::unknown();
  if (b == 1) return a;
  if (a.is_constant() && b.is_constant()) return a.value() / b.value();
  return a.is_nonnegative() && b.is_nonnegative() ? floor_div(a, b) : Dim::unknown();
}

Dim remainder(const Dim& a, const Dim& b) {
  if (b == 0 || !a.is_nonnegative() || !b.is_nonnegative()) return Dim::unknown();
  return subtract(a, multiply(divide(a, b), b));
}

Dim equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  return differ(a, b) ? Dim(0) : Dim::unknown();
}

Dim less(const Dim& a, const Dim& b) {
  const Dim smaller = min(a, b);
  if (smaller == b) return 0;
  return smaller == a && differ(a, b) ? Dim(1) : Dim::unknown();
}

Dim greater(const Dim& a, const Dim& b) { return less(b, a); }
Dim less_or_equal(const Dim& a, const Dim& b) { return logical_not(less(b, a)); }
Dim greater_or_equal(const Dim& a, const Dim& b) { return logical_not(less(a, b)); }
Dim logical_not(const Dim& x) { return equal(x, 0); }

}  // namespace tenspeed::symbolic
