#include "diagnose/check/distance.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/convert.h"
#include "quantize/float16.h"
#include "quantize/range.h"

namespace tenspeed::diagnose {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_complex(DType dtype) { return dtype == DType::Complex64 || dtype == DType::Complex128; }

/// The elements as doubles, a piece at a time. A complex number is two.
class Numbers {
 public:
  explicit Numbers(const Tensor& tensor)
      : data_(static_cast<const std::byte*>(tensor.raw())),
        dtype_(!is_complex(tensor.dtype())          ? tensor.dtype()
               : tensor.dtype() == DType::Complex64 ? DType::Float32
                                                    : DType::Float64),
        left_(tensor.size() * (is_complex(tensor.dtype()) ? 2 : 1)) {}

  /// Empty at the end.
  std::span<const double> next() {
    constexpr int64_t kPiece = 4096;
    const int64_t count = std::min(left_, kPiece);
    if (count == 0) return {};
    piece_ = convert(Tensor::borrow(dtype_, {count}, data_), DType::Float64);
    data_ += count * size_of(dtype_);
    left_ -= count;
    return piece_.span<double>();
  }

 private:
  const std::byte* data_;
  DType dtype_;
  int64_t left_;
  Tensor piece_;
};

/// Sums of squares. Those of large doubles need the range.
struct Sums {
  long double wrong = 0;
  long double whole = 0;

  void add(const Value& actual, const Value& expected) {
    if (actual.kind() != expected.kind()) {
      wrong = kInfinity;
    } else if (expected.is_tensor()) {
      add_tensor(actual.tensor(), expected.tensor());
    } else if (expected.kind() == ValueKind::Map) {
      if (distance(actual.map_keys(), expected.map_keys()) != 0) wrong = kInfinity;
      add_tensor(actual.map_values(), expected.map_values());
    } else if (expected.kind() == ValueKind::Sequence) {
      if (actual.items().size() != expected.items().size()) wrong = kInfinity;
      for (size_t i = 0; i < expected.items().size() && wrong != kInfinity; ++i) {
        add(actual.items()[i], expected.items()[i]);
      }
    }
  }

  void add_tensor(const Tensor& actual, const Tensor& expected) {
    if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
      wrong = kInfinity;
    } else if (expected.dtype() == DType::String) {
      for (int64_t i = 0; i < expected.size(); ++i) {
        wrong += actual.data<std::string>()[i] != expected.data<std::string>()[i] ? 1 : 0;
      }
      whole += static_cast<long double>(expected.size());
    } else {
      add_numbers(Numbers(actual), Numbers(expected));
      // Doubles cannot tell all 64-bit integers apart.
      const bool must_be_same = wrong == 0 && is_integer(expected.dtype()) && expected.size() > 0;
      if (must_be_same && std::memcmp(actual.raw(), expected.raw(), expected.byte_size()) != 0) wrong = 1;
    }
  }

  void add_numbers(Numbers actual, Numbers expected) {
    for (std::span<const double> wanted; !(wanted = expected.next()).empty();) {
      const std::span<const double> got = actual.next();
      if (add_ordinary(got, wanted)) continue;
      for (size_t i = 0; i < wanted.size(); ++i) add_number(got[i], wanted[i]);
    }
  }

  /// The quick way, unless a number or a square is not finite.
  bool add_ordinary(std::span<const double> got, std::span<const double> wanted) {
    double wrong_here = 0;
    double whole_here = 0;
    for (size_t i = 0; i < wanted.size(); ++i) {
      wrong_here += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      whole_here += wanted[i] * wanted[i];
    }
    if (!std::isfinite(wrong_here + whole_here)) return false;
    wrong += wrong_here;
    whole += whole_here;
    return true;
  }

  void add_number(long double got, long double wanted) {
    if (std::isfinite(wanted)) {
      whole += wanted * wanted;
      wrong += std::isfinite(got) ? (got - wanted) * (got - wanted) : kInfinity;
    } else if (std::isinf(wanted) && !((wanted > 0 ? got : -got) >= quantize::kLargestFloat16)) {
      // A result may stay finite where float16 overflows, as it is computed in float32.
      wrong = kInfinity;
    }
  }
};

void add_extremes(const Value& value, Extremes& extremes) {
  if (value.kind() == ValueKind::Map) add_extremes(value.map_values(), extremes);
  if (value.kind() == ValueKind::Sequence) {
    for (const Value& item : value.items()) add_extremes(item, extremes);
  }
  if (!value.is_tensor() || !(is_floating(value.dtype()) || is_complex(value.dtype()))) return;
  // A score that is added to a stand-in makes it a little smaller.
  constexpr double kLowest = -quantize::kLeastStandInForInfinity / 2;
  constexpr double kHighest = 1e38;
  Numbers numbers(value.tensor());
  for (std::span<const double> piece; !(piece = numbers.next()).empty();) {
    for (const double number : piece) {
      if (number > kLowest && number < kHighest) {
        extremes.largest = std::max(extremes.largest, std::abs(number));
      } else {
        extremes.has_nan |= std::isnan(number);
        extremes.has_infinity |= std::isinf(number);
      }
    }
  }
}

}  // namespace

double distance(const Value& actual, const Value& expected) {
  Sums sums;
  sums.add(actual, expected);
  return static_cast<double>(std::sqrt(sums.wrong / (sums.whole > 0 ? sums.whole : 1)));
}

Extremes extremes_of(const Value& value) {
  Extremes extremes;
  add_extremes(value, extremes);
  return extremes;
}

}  // namespace tenspeed::diagnose
