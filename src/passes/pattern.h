#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/activation.h"
#include "passes/patch.h"

namespace tenspeed::passes {

struct Term;

/// An expression to look for. A pattern that occurs twice in another must match the same edge both times.
///
/// Sums match in either order. A product matches in any order and association, with its constant factor spread over
/// any multiplications and divisions, and with Pow for a repeated factor.
class Pattern {
 public:
  /// Matches any edge.
  Pattern();
  /// Matches a float32 constant with one element, if it has this value and leaves the rank as it is. A value that
  /// float32 cannot hold may be rounded to six digits.
  Pattern(double value);
  explicit Pattern(std::shared_ptr<const Term> term) : term_(std::move(term)) {}

  const Term& term() const { return *term_; }

 private:
  std::shared_ptr<const Term> term_;
};

/// A standard operator whose first inputs match. Its attributes and other inputs are for the rewrite to check.
Pattern op(std::string_view type, std::vector<Pattern> inputs);
/// A standard or fused activation of that kind, with any parameters.
Pattern activation(Activation::Kind kind, const Pattern& x);
/// `x` times any constant, or `x` itself.
Pattern scaled(const Pattern& x);
/// The first of them that matches.
Pattern either(std::vector<Pattern> alternatives);

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, double divisor);

class Match {
 public:
  struct Binding {
    const Term* term;
    Edge* edge;
    double factor;
  };

  /// Null for a pattern in an alternative that was not taken.
  Edge* operator[](const Pattern& pattern) const;
  const Node& node(const Pattern& pattern) const { return *(*this)[pattern]->producer(); }
  /// The constant that a `scaled` pattern found.
  double factor(const Pattern& pattern) const;

  std::vector<Binding> bindings;
  Nodes nodes;  ///< all that the pattern covers
};

/// Matches the first output of `root`.
std::optional<Match> match(const Node& root, const Pattern& pattern);

}  // namespace tenspeed::passes
