#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "tenspeed/tensor.h"

namespace tenspeed {

/// An integer that may depend on the input shapes: `scale * a * b * c + offset`, with up to three symbols.
///
/// A result that does not fit this form gets a symbol derived from the operation and its operands, so that the same
/// calculation gives the same Dim. Arithmetic on constants is checked, and throws on overflow or division by zero.
class Dim {
 public:
  constexpr Dim(int64_t value = 0) : offset_(value) {}
  /// Equal to nothing, itself included. Inference replaces it with a new symbol when a rule has finished.
  static Dim unknown();
  /// A size, so never negative. Equal ids give equal symbols.
  static Dim size_symbol(uint64_t id);
  /// Any integer.
  static Dim symbol(uint64_t id);

  bool is_constant() const { return symbols_[0] == 0; }
  bool is_unknown() const { return symbols_[0] == kUnknown; }
  bool is_nonnegative() const;
  /// Throws unless constant.
  int64_t value() const {
    if (!is_constant()) throw_not_constant();
    return offset_;
  }
  uint64_t hash() const;

  /// Whether they are equal for every input. `!=` is only "not known to be equal"; see `differ`.
  friend bool operator==(const Dim& a, const Dim& b) {
    return a.offset_ == b.offset_ && a.scale_ == b.scale_ && a.symbols_ == b.symbols_ && !a.is_unknown();
  }
  /// Whether they are unequal for every input.
  friend bool differ(const Dim& a, const Dim& b);

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  /// Rounds down, not towards zero. Cancels common symbols, so assumes that `b` is not zero.
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  /// NumPy's rule. Throws if they cannot match.
  friend Dim broadcast(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  // A symbol's lowest bit says that it is never negative. Zero marks a free place.
  static constexpr uint64_t kUnknown = ~uint64_t{1};

  static Dim derived(char operation, const Dim& a, const Dim& b, bool nonnegative);
  static Dim derived_in_any_order(char operation, const Dim& a, const Dim& b, bool nonnegative);
  Dim without_offset() const;
  [[noreturn]] void throw_not_constant() const;

  int64_t scale_ = 0;
  int64_t offset_ = 0;
  std::array<uint64_t, 3> symbols_{};  // in descending order
};

using Dims = SmallVector<Dim, 5>;

inline Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }
/// The sizes, if all are constant.
std::optional<Shape> to_shape(const Dims& dims);
Dim product(const Dims& dims, size_t first, size_t last);
inline Dim product(const Dims& dims) { return product(dims, 0, dims.size()); }
/// NumPy's rule. Throws, naming both shapes, if they cannot match.
Dims broadcast(const Dims& a, const Dims& b);
std::string to_string(const Dims& dims);

}  // namespace tenspeed
