#include "passes/pattern.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/convert.h"
#include "passes/queries.h"

namespace tenspeed::passes {

struct Term {
  enum class Kind { Any, Number, Operator, Activation, Product, Scaled, Either };

  Kind kind = Kind::Any;
  std::vector<Pattern> operands = {};
  double number = 1;  ///< of a Number, or a Product's constant factor
  std::string_view type = {};
  Activation::Kind activation = {};
};

namespace {

using Kind = Term::Kind;

/// Bounds the work at each node of a long chain of multiplications.
constexpr size_t kMostNodesInProduct = 5;

Pattern make(Term term) { return Pattern(std::make_shared<const Term>(std::move(term))); }

bool is_rounding_of(double found, double wanted) {
  const bool is_exact = static_cast<float>(wanted) == wanted;
  return std::abs(found - wanted) <= (is_exact ? 0 : 5e-6 * std::abs(wanted));
}

const Match::Binding* find_binding(const Match& match, const Term& term) {
  const auto found = std::ranges::find(match.bindings, &term, &Match::Binding::term);
  return found != match.bindings.end() ? &*found : nullptr;
}

/// An edge seen as `constant * factors[0] * factors[1] * ...`.
struct Product {
  double constant = 1;
  SmallVector<Edge*, 8> factors;
  SmallVector<const Node*, kMostNodesInProduct> nodes;

  void multiply_by(Edge* edge) {
    // A value with another use is a factor of its own, such as the `x` of an activation.
    const Node* node = nodes.empty() ? edge->producer() : private_producer(edge);
    if (node == nullptr || nodes.size() == kMostNodesInProduct || !expand(*node)) factors.push_back(edge);
  }

  bool expand(const Node& node) {
    if (const std::optional<Scaling> scaling = scaling_of(node)) {
      nodes.push_back(&node);
      constant *= scaling->factor;
      multiply_by(scaling->input);
    } else if (is_binary(node, "Mul")) {
      nodes.push_back(&node);
      multiply_by(node.input(0));
      multiply_by(node.input(1));
    } else if (const size_t exponent = small_exponent(node); exponent != 0) {
      nodes.push_back(&node);
      factors.resize(factors.size() + exponent, node.input(0));
    } else {
      return false;
    }
    return true;
  }

  static size_t small_exponent(const Node& node) {
    if (!is_binary(node, "Pow") || !fused::is_elementwise(node)) return 0;
    if (rank_of(node.input(1)) > rank_of(node.input(0)).value_or(0)) return 0;
    return static_cast<size_t>(double_at(node.input(1)->constant()->tensor()));
  }
};

class Matcher {
 public:
  Match found;

  /// Leaves `found` as it was on failure. `sibling` is what the edge is broadcast with.
  bool match(const Pattern& pattern, Edge* edge, const Edge* sibling = nullptr) {
    if (edge == nullptr) return false;
    const Term& term = pattern.term();
    if (term.kind == Kind::Number) {
      const std::optional<float> value = scalar_beside(edge, sibling);
      return value && is_rounding_of(*value, term.number);
    }
    if (const Match::Binding* bound = find_binding(found, term)) return bound->edge == edge;
    double factor = 1;
    if (!attempt([&] { return match_term(term, edge, factor); })) return false;
    found.bindings.push_back({&term, edge, factor});
    return true;
  }

 private:
  template <class Action>
  bool attempt(const Action& action) {
    const size_t bindings = found.bindings.size();
    const size_t nodes = found.nodes.size();
    if (action()) return true;
    found.bindings.resize(bindings);
    found.nodes.resize(nodes);
    return false;
  }

  bool match_term(const Term& term, Edge* edge, double& factor) {
    switch (term.kind) {
      case Kind::Operator:
        return match_operator(term, edge);
      case Kind::Activation:
        return match_activation(term, edge);
      case Kind::Product:
        return match_product(term, edge);
      case Kind::Scaled:
        return match_scaled(term, edge, factor);
      case Kind::Either:
        return std::ranges::any_of(term.operands, [&](const Pattern& option) { return match(option, edge); });
      default:
        return true;
    }
  }

  bool match_operator(const Term& term, const Edge* edge) {
    const Node* node = producer(edge, term.type);
    if (node == nullptr || node->operation.has("broadcast")) return false;
    const auto match_inputs = [&](bool swapped) {
      for (size_t i = 0; i < term.operands.size(); ++i) {
        const size_t position = swapped ? 1 - i : i;
        // The last input is the one whose rank a constant must not raise, unless it is that constant.
        const size_t last = term.operands.size() - 1;
        if (!match(term.operands[i], node->input(position), node->input(position == last ? 0 : last))) return false;
      }
      return true;
    };
    const bool commutes = term.type == "Add" || term.type == "Mul";
    if (!attempt([&] { return match_inputs(false); }) && !(commutes && match_inputs(true))) return false;
    found.nodes.push_back(node);
    return true;
  }

  bool match_activation(const Term& term, const Edge* edge) {
    const Node* node = edge->producer();
    const std::optional<Activation> applied = node != nullptr ? fused::activation_of(*node) : std::nullopt;
    if (!applied || applied->kind != term.activation) return false;
    found.nodes.push_back(node);
    return match(term.operands[0], node->input(0));
  }

  bool match_product(const Term& term, Edge* edge) {
    Product product;
    product.multiply_by(edge);
    if (product.factors.size() != term.operands.size() || !is_rounding_of(product.constant, term.number)) return false;
    found.nodes.insert(found.nodes.end(), product.nodes.begin(), product.nodes.end());
    SmallVector<size_t, 8> order(product.factors.size());
    std::iota(order.begin(), order.end(), 0);
    const auto match_factors = [&] {
      for (size_t i = 0; i < order.size(); ++i) {
        if (!match(term.operands[i], product.factors[order[i]])) return false;
      }
      return true;
    };
    bool matched = attempt(match_factors);
    while (!matched && std::next_permutation(order.begin(), order.end())) matched = attempt(match_factors);
    return matched;
  }

  /// Takes as many scalings as it can, so that an operand that matches anything is left with none.
  bool match_scaled(const Term& term, Edge* edge, double& factor, size_t depth = 0) {
    const Node* node = depth < kMostNodesInProduct ? private_producer(edge) : nullptr;
    const std::optional<Scaling> scaling = node != nullptr ? scaling_of(*node) : std::nullopt;
    if (!scaling || !match_scaled(term, scaling->input, factor, depth + 1)) return match(term.operands[0], edge);
    found.nodes.push_back(node);
    factor *= scaling->factor;
    return true;
  }
};

}  // namespace

Pattern::Pattern() : Pattern(make({})) {}
Pattern::Pattern(double value) : Pattern(make({.kind = Kind::Number, .number = value})) {}

Pattern op(std::string_view type, std::vector<Pattern> inputs) {
  return make({.kind = Kind::Operator, .operands = std::move(inputs), .type = type});
}

Pattern activation(Activation::Kind kind, const Pattern& x) {
  return make({.kind = Kind::Activation, .operands = {x}, .activation = kind});
}

Pattern scaled(const Pattern& x) { return make({Kind::Scaled, {x}}); }
Pattern either(std::vector<Pattern> alternatives) { return make({Kind::Either, std::move(alternatives)}); }

Pattern operator+(const Pattern& a, const Pattern& b) { return op("Add", {a, b}); }
Pattern operator-(const Pattern& a, const Pattern& b) { return op("Sub", {a, b}); }
Pattern operator/(const Pattern& a, double divisor) { return a * (1 / divisor); }

Pattern operator*(const Pattern& a, const Pattern& b) {
  Term product{Kind::Product};
  for (const Pattern* side : {&a, &b}) {
    const Term& term = side->term();
    if (term.kind == Kind::Number || term.kind == Kind::Product) {
      product.number *= term.number;
      product.operands.insert(product.operands.end(), term.operands.begin(), term.operands.end());
    } else {
      product.operands.push_back(*side);
    }
  }
  return make(std::move(product));
}

Edge* Match::operator[](const Pattern& pattern) const {
  const Binding* binding = find_binding(*this, pattern.term());
  return binding != nullptr ? binding->edge : nullptr;
}

double Match::factor(const Pattern& pattern) const { return find_binding(*this, pattern.term())->factor; }

std::optional<Match> match(const Node& root, const Pattern& pattern) {
  Matcher matcher;
  if (!matcher.match(pattern, root.output())) return std::nullopt;
  return std::move(matcher.found);
}

}  // namespace tenspeed::passes
