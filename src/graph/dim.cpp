#include "graph/dim.h"

#include <algorithm>
#include <functional>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/check.h"

namespace tenspeed {
namespace {

template <class T>
uint64_t hash_bytes(const T& value) {
  return XXH64(&value, sizeof value, 0);
}

bool cannot_broadcast(const Dim& a, const Dim& b) {
  return a.is_constant() && b.is_constant() && a != b && a != 1 && b != 1;
}

}  // namespace

Dim Dim::unknown() {
  Dim dim;
  dim.scale_ = 1;
  dim.symbols_[0] = kUnknown;
  return dim;
}

Dim Dim::symbol(uint64_t id) {
  Dim dim;
  dim.scale_ = 1;
  dim.symbols_[0] = (hash_bytes(id) & ~uint64_t{7}) | 2;  // neither free nor kUnknown
  return dim;
}

Dim Dim::size_symbol(uint64_t id) {
  Dim dim = symbol(id);
  dim.symbols_[0] |= 1;
  return dim;
}

Dim Dim::derived(char operation, const Dim& a, const Dim& b, bool nonnegative) {
  if (a.is_unknown() || b.is_unknown()) return unknown();
  const uint64_t id = hash_bytes(std::array{static_cast<uint64_t>(operation), a.hash(), b.hash()});
  return nonnegative ? size_symbol(id) : symbol(id);
}

Dim Dim::derived_in_any_order(char operation, const Dim& a, const Dim& b, bool nonnegative) {
  return a.hash() < b.hash() ? derived(operation, a, b, nonnegative) : derived(operation, b, a, nonnegative);
}

Dim Dim::without_offset() const {
  Dim dim = *this;
  dim.offset_ = 0;
  return dim;
}

bool Dim::is_nonnegative() const {
  return scale_ >= 0 && offset_ >= 0 && std::ranges::all_of(symbols_, [](uint64_t s) { return s == 0 || s % 2 == 1; });
}

uint64_t Dim::hash() const { return hash_bytes(*this); }

void Dim::throw_not_constant() const { fail(ErrorCode::Fail, "expected a constant size, got {}", *this); }

bool differ(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.offset_ != b.offset_;
  if (a.is_constant()) return b.without_offset().is_nonnegative() && a.offset_ < b.offset_;
  if (b.is_constant()) return differ(b, a);
  return a.without_offset() == b.without_offset() && a.offset_ != b.offset_;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_add(a.offset_, b.offset_);
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  Dim sum = a.is_constant() ? b : a;
  if (a.symbols_ == b.symbols_) {
    if (__builtin_add_overflow(a.scale_, b.scale_, &sum.scale_)) return Dim::unknown();
    if (sum.scale_ == 0) sum.symbols_ = {};
  } else if (!a.is_constant() && !b.is_constant()) {
    const Dim x = a.without_offset();
    const Dim y = b.without_offset();
    sum = Dim::derived_in_any_order('+', x, y, x.is_nonnegative() && y.is_nonnegative());
  }
  return __builtin_add_overflow(a.offset_, b.offset_, &sum.offset_) ? Dim::unknown() : sum;
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_multiply(a.offset_, b.offset_);
  if (a.is_constant()) return b * a;
  if (b == 0) return 0;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  Dim result = a;
  if (b.is_constant()) {
    const bool overflows = __builtin_mul_overflow(a.scale_, b.offset_, &result.scale_) ||
                           __builtin_mul_overflow(a.offset_, b.offset_, &result.offset_);
    return overflows ? Dim::unknown() : result;
  }
  // A factor with an offset counts as one symbol.
  const auto monomial = [](const Dim& d) { return d.offset_ == 0 ? d : Dim::derived('(', d, 0, d.is_nonnegative()); };
  const Dim x = monomial(a);
  const Dim y = monomial(b);
  std::array<uint64_t, 6> all{};
  std::ranges::merge(x.symbols_, y.symbols_, all.begin(), std::greater());
  if (all[3] != 0) return Dim::derived_in_any_order('*', a, b, a.is_nonnegative() && b.is_nonnegative());
  result.offset_ = 0;
  std::copy_n(all.begin(), 3, result.symbols_.begin());
  return __builtin_mul_overflow(x.scale_, y.scale_, &result.scale_) ? Dim::unknown() : result;
}

Dim floor_div(const Dim& a, const Dim& b) {
  require(b != 0, "a size is divided by zero");
  if (b == -1) return a * -1;
  if (a.is_unknown() || b.is_unknown()) return Dim::unknown();
  if (b.is_constant()) {
    const int64_t divisor = b.offset_;
    const bool rounds_up = a.offset_ % divisor != 0 && (a.offset_ < 0) != (divisor < 0);
    const int64_t whole = a.offset_ / divisor - (rounds_up ? 1 : 0);
    Dim rest = a;
    if (a.scale_ % divisor == 0) {
      rest.scale_ = a.scale_ / divisor;
      rest.offset_ = whole;
      return rest;
    }
    // Taking out the whole part of the offset lets (h + 1) / 2 and (h - 1) / 2 + 1 agree.
    rest.offset_ = a.offset_ % divisor + (rounds_up ? divisor : 0);
    return Dim::derived('/', rest, b, rest.is_nonnegative() && divisor > 0) + whole;
  }
  if (a == b) return 1;
  if (a.offset_ == 0 && b.offset_ == 0 && b.scale_ > 0) {
    std::array<uint64_t, 3> left = a.symbols_;
    const auto cancel = [&](uint64_t symbol) {
      const auto found = std::ranges::find(left, symbol);  // NOLINT(*-qualified-auto): no pointer in libc++
      if (found != left.end()) *found = 0;
      return symbol == 0 || found != left.end();
    };
    if (std::ranges::all_of(b.symbols_, cancel)) {
      Dim rest = a;
      std::ranges::sort(left, std::greater());
      rest.symbols_ = left;
      return floor_div(left[0] == 0 ? Dim(a.scale_) : rest, b.scale_);
    }
  }
  return Dim::derived('/', a, b, a.is_nonnegative() && b.is_nonnegative());
}

Dim min(const Dim& a, const Dim& b) {
  if (a.without_offset() == b.without_offset()) return a.offset_ < b.offset_ ? a : b;
  if (a.is_constant() && b.without_offset().is_nonnegative() && a.offset_ <= b.offset_) return a;
  if (b.is_constant() && a.without_offset().is_nonnegative() && b.offset_ <= a.offset_) return b;
  return Dim::derived_in_any_order('<', a, b, a.is_nonnegative() && b.is_nonnegative());
}

Dim max(const Dim& a, const Dim& b) {
  const Dim smaller = min(a, b);
  if (smaller == a) return b;
  if (smaller == b) return a;
  return Dim::derived_in_any_order('>', a, b, a.is_nonnegative() || b.is_nonnegative());
}

Dim broadcast(const Dim& a, const Dim& b) {
  require(!cannot_broadcast(a, b), "the sizes {} and {} cannot be broadcast together", a, b);
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  return a.is_constant() ? a : Dim::derived_in_any_order('|', a, b, true);
}

std::string to_string(const Dim& dim) {
  if (dim.is_constant()) return std::to_string(dim.offset_);
  if (dim.is_unknown()) return "?";
  std::string text = dim.scale_ == 1 ? "" : format("{}*", dim.scale_);
  for (const uint64_t symbol : dim.symbols_) {
    if (symbol != 0) text += format("s{:03x}*", (symbol >> 8) & 0xfff);
  }
  text.pop_back();
  return dim.offset_ == 0 ? text : format("{}{:+}", text, dim.offset_);
}

std::optional<Shape> to_shape(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    shape.push_back(dim.value());
  }
  return shape;
}

Dim product(const Dims& dims, size_t first, size_t last) {
  Dim result = 1;
  for (size_t axis = first; axis < last; ++axis) result = result * dims[axis];
  return result;
}

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim& x = a[a.size() - back];
    const Dim& y = b[b.size() - back];
    require(!cannot_broadcast(x, y), "the shapes {} and {} cannot be broadcast together", a, b);
    result[result.size() - back] = broadcast(x, y);
  }
  return result;
}

std::string to_string(const Dims& dims) { return format("[{}]", join(dims, ",")); }

}  // namespace tenspeed
