#include <string>

#include "passes/builder.h"
#include "passes/queries.h"
#include "passes/rewrites.h"

namespace tenspeed::passes {
namespace {

Edge* scaled(Builder& builder, Edge* x, float factor) {
  return factor == 1 ? x : builder.op("Mul", {x, builder.number(factor)});
}

/// One that the product kernels do not take as it is.
std::optional<Builder::Recipe> general_gemm(const Node& node) {
  const float alpha = node.operation.get_float("alpha", 1);
  const float beta = node.input(2) != nullptr ? node.operation.get_float("beta", 1) : 1;
  if (rank_of(node.input(0)) != 2) return std::nullopt;
  if (alpha == 1 && beta == 1 && !node.operation.get_bool("transA")) return std::nullopt;
  return [&node, alpha, beta](Builder& builder) {
    const auto operand = [&](size_t input, std::string_view attribute) {
      return node.operation.get_bool(attribute) ? builder.transpose(node.input(input), {1, 0}) : node.input(input);
    };
    Edge* y = scaled(builder, builder.op("MatMul", {operand(0, "transA"), operand(1, "transB")}), alpha);
    if (node.input(2) != nullptr && beta != 0) y = builder.op("Add", {y, scaled(builder, node.input(2), beta)});
    return Builder::Edges{y};
  };
}

// Letters for the axes of size 1 that stand in for a factor's missing rows or columns.
constexpr char kNoRows = '0';
constexpr char kNoColumns = '1';

bool has(std::string_view term, char letter) { return term.find(letter) != std::string_view::npos; }

bool has_distinct_letters(std::string_view term) {
  return std::ranges::all_of(term, [&](char c) { return c >= 'A' && std::ranges::count(term, c) == 1; });
}

/// With its axes in the order of `wanted`. Those that it lacks get size 1, and those that are not wanted have it.
Edge* arranged(Builder& builder, Edge* x, std::string own, std::string_view wanted) {
  std::vector<int64_t> dropped;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (!has(wanted, own[axis])) dropped.push_back(static_cast<int64_t>(axis));
  }
  if (!dropped.empty()) x = builder.squeeze(x, dropped);
  std::erase_if(own, [&](char letter) { return !has(wanted, letter); });
  std::vector<int64_t> order;
  std::vector<int64_t> added;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    const bool is_own = has(own, wanted[axis]);
    (is_own ? order : added).push_back(static_cast<int64_t>(is_own ? own.find(wanted[axis]) : axis));
  }
  if (!std::ranges::is_sorted(order)) x = builder.transpose(x, order);
  return added.empty() ? x : builder.unsqueeze(x, added);
}

/// Two factors and one summed letter, without an ellipsis or diagonals. All but one letter of each factor's own become
/// batch axes, which the other broadcasts over.
std::optional<Builder::Recipe> contraction(const Node& node) {
  std::string text(node.operation.get_string("equation"));
  std::erase(text, ' ');
  const size_t comma = text.find(',');
  const size_t arrow = text.find("->");
  if (node.inputs().size() != 2 || arrow == std::string::npos) return std::nullopt;
  const std::string a = text.substr(0, comma);
  const std::string b = text.substr(comma + 1, arrow - comma - 1);
  const std::string result = text.substr(arrow + 2);
  if (!has_distinct_letters(a) || !has_distinct_letters(b) || !has_distinct_letters(result)) return std::nullopt;
  std::string summed = a + b;
  std::erase_if(summed, [&](char letter) { return has(result, letter); });
  if (summed.size() != 2 || summed[0] != summed[1]) return std::nullopt;
  // Einsum would broadcast a depth of 1, and MatMul would not.
  const char depth = summed[0];
  if ((*node.input(0)->type.dims)[a.find(depth)] != (*node.input(1)->type.dims)[b.find(depth)]) return std::nullopt;
  char rows = kNoRows;
  char columns = kNoColumns;
  for (const char letter : result) {
    if (!has(b, letter)) rows = letter;
    if (!has(a, letter)) columns = letter;
  }
  std::string batch = result;
  std::erase_if(batch, [&](char letter) { return letter == rows || letter == columns; });
  return [=, &node](Builder& builder) {
    Edge* left = arranged(builder, node.input(0), a, batch + rows + depth);
    Edge* right = arranged(builder, node.input(1), b, batch + depth + columns);
    return Builder::Edges{arranged(builder, builder.op("MatMul", {left, right}), batch + rows + columns, result)};
  };
}

}  // namespace

/// Einsum and the rarer forms of Gemm are written as the MatMul that has tuned kernels.
Rewrite expand_product(int64_t opset) {
  return [opset](const Node& root) -> std::optional<Patch> {
    if (!is_one_of(root, {"Gemm", "Einsum"}) || opset < Builder::kLeastOpset) return std::nullopt;
    // The result has a rank only if the node has passed its shape rule.
    if (!is_float32(root.output()) || !rank_of(root.output()) || !rank_of(root.input(0)) || !rank_of(root.input(1))) {
      return std::nullopt;
    }
    const std::optional<Builder::Recipe> recipe = root.operation.is("Gemm") ? general_gemm(root) : contraction(root);
    return recipe ? std::optional(Builder::patch(opset, *recipe)) : std::nullopt;
  };
}

}  // namespace tenspeed::passes
