#include "passes/pattern.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/convert.h"
#include "passes/near_miss.h"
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

// How far a graph may be from a pattern, and still be a near miss. Two flaws cover a Cast there and one back.
constexpr size_t kMostFlaws = 2;
constexpr size_t kMostStraysInRow = 3;
constexpr size_t kLeastNodesInNearMiss = 3;
constexpr double kNearlyEqual = 0.05;

/// Something that keeps the graph from matching.
struct Flaw {
  Nodes strays;  ///< nodes that the pattern does not have, the last first
  double found = 0;
  double wanted = 0;
};

/// The inputs through which a pattern might go on, if the node were not there.
SmallVector<Edge*, 3> ways_past(const Node& node) {
  SmallVector<Edge*, 3> ways;
  if (is_one_of(node, {"Cast", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Expand", "Dropout", "Clip", "Tanh",
                       "QuantizeLinear", "DequantizeLinear"})) {
    ways.push_back(node.input(0));
  } else if (is_one_of(node, {"Add", "Sub", "Mul", "Div", "Max", "Min", "Where"}) && node.inputs().size() <= 3) {
    for (Edge* input : node.inputs()) ways.push_back(input);
  }
  return ways;
}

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
  /// With `most_strays`, it finds near misses that have up to so many in a row.
  explicit Matcher(const Node& root, size_t most_strays = 0)
      : root_(root), most_strays_(most_strays), most_flaws_(most_strays > 0 ? kMostFlaws : 0) {}

  Match found;
  std::vector<Flaw> flaws;

  /// Leaves `found` as it was on failure. `sibling` is what the edge is broadcast with.
  bool match(const Pattern& pattern, Edge* edge, const Edge* sibling = nullptr) {
    if (edge == nullptr) return false;
    // The fewest flaws first, or an alternative that needs none could lose to an earlier one.
    const size_t allowed = most_flaws_;
    bool matched = false;
    for (most_flaws_ = flaws.size(); !matched && most_flaws_ <= allowed; ++most_flaws_) {
      matched = match_here(pattern.term(), edge, sibling) || match_past_strays(pattern, edge);
    }
    most_flaws_ = allowed;
    return matched;
  }

 private:
  bool match_here(const Term& term, Edge* edge, const Edge* sibling) {
    if (term.kind == Kind::Number) {
      const std::optional<float> value = scalar_beside(edge, sibling);
      return value && match_number(*value, term.number);
    }
    if (const Match::Binding* bound = find_binding(found, term)) return bound->edge == edge;
    double factor = 1;
    if (!attempt([&] { return match_term(term, edge, factor); })) return false;
    found.bindings.push_back({&term, edge, factor});
    return true;
  }

  bool match_number(double value, double wanted) {
    if (is_rounding_of(value, wanted)) return true;
    if (flaws.size() == most_flaws_ || !(std::abs(value - wanted) <= kNearlyEqual * std::abs(wanted))) return false;
    flaws.push_back({.found = value, .wanted = wanted});
    return true;
  }

  bool match_past_strays(const Pattern& pattern, Edge* edge) {
    const Kind kind = pattern.term().kind;
    if (flaws.size() == most_flaws_ || kind == Kind::Any || kind == Kind::Number || edge == root_.output())
      return false;
    return attempt([&] {
      flaws.emplace_back();
      return skip_stray(pattern, edge, flaws.size() - 1);
    });
  }

  bool skip_stray(const Pattern& pattern, const Edge* edge, size_t flaw) {
    const Node* node = edge->producer();
    if (node == nullptr || flaws[flaw].strays.size() == most_strays_) return false;
    flaws[flaw].strays.push_back(node);
    for (Edge* way : ways_past(*node)) {
      if (way != nullptr && (match_here(pattern.term(), way, nullptr) || skip_stray(pattern, way, flaw))) return true;
    }
    flaws[flaw].strays.pop_back();
    return false;
  }

  template <class Action>
  bool attempt(const Action& action) {
    const size_t bindings = found.bindings.size();
    const size_t nodes = found.nodes.size();
    const size_t flaw_count = flaws.size();
    if (action()) return true;
    flaws.resize(flaw_count);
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
    if (product.factors.size() != term.operands.size() || !match_number(product.constant, term.number)) return false;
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

  const Node& root_;
  size_t most_strays_;
  size_t most_flaws_;
};

std::string describe(const Flaw& flaw, const Nodes& nodes) {
  if (flaw.strays.empty())
    return format("a constant comes to {:.7g} where the formula has {:.7g}", flaw.found, flaw.wanted);
  // A scaling is in the way only of a product that cannot take it in.
  const Node& last = *flaw.strays.front();
  if (scaling_of(last) && private_producer(last.output()) == nullptr) return to_string(SharedResult{last, nodes});
  std::vector<std::string> names;
  for (auto node = flaw.strays.rbegin(); node != flaw.strays.rend(); ++node) names.push_back(to_string(**node));
  return format("{} {} in the way", join(names, ", "), names.size() == 1 ? "is" : "are");
}

void note_near_miss(const Node& root, const Matcher& matcher) {
  Nodes nodes = matcher.found.nodes;
  for (const Flaw& flaw : matcher.flaws) nodes.insert(nodes.end(), flaw.strays.begin(), flaw.strays.end());
  std::vector<std::string> reasons;
  for (const Flaw& flaw : matcher.flaws) reasons.push_back(describe(flaw, nodes));
  if (is_float32(root.output())) {
    near_miss(nodes, "{}", join(reasons, ", and "));
  } else {
    not_float32(nodes, *root.output());
  }
}

void look_for_near_miss(const Node& root, const Pattern& pattern) {
  for (size_t most_strays = 1; most_strays <= kMostStraysInRow; ++most_strays) {
    Matcher matcher(root, most_strays);
    if (!matcher.match(pattern, root.output())) continue;
    if (matcher.found.nodes.size() >= kLeastNodesInNearMiss) note_near_miss(root, matcher);
    return;
  }
}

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
  Matcher matcher(root);
  if (matcher.match(pattern, root.output())) return std::move(matcher.found);
  if (NearMissWatch::current() != nullptr) look_for_near_miss(root, pattern);
  return std::nullopt;
}

}  // namespace tenspeed::passes
