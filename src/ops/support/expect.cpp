#include "ops/support/expect.h"

#include <algorithm>

#include "core/check.h"

namespace tenspeed {

void expect_dtype(const Inference& node, size_t input, std::string_view name, std::initializer_list<DType> allowed) {
  if (!node.has_input(input) || std::ranges::find(allowed, node.dtype(input)) != allowed.end()) return;
  fail(ErrorCode::InvalidArgument, "{} must be {}, got {}", name, join(allowed, " or "), node.dtype(input));
}

void expect_float(const Inference& node, size_t input, std::string_view name) {
  expect_dtype(node, input, name, {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16});
}

void expect_same_floats(const Inference& node, size_t last) {
  expect_float(node, 0, "input 0");
  require_same_dtype(node, 0, last);
}

void expect_rank(const Inference& node, size_t input, std::string_view name, int64_t rank) {
  if (!node.has_input(input)) return;
  require(node.rank(input) == rank, "{} must have rank {}, got {}", name, rank, node.dims(input));
}

void expect_least_rank(const Inference& node, size_t input, std::string_view name, int64_t rank) {
  if (!node.has_input(input)) return;
  require(node.rank(input) >= rank, "{} must have rank {} or more, got {}", name, rank, node.dims(input));
}

void expect_dims(const Inference& node, size_t input, std::string_view name, const Dims& expected) {
  if (!node.has_input(input)) return;
  const auto may_match = [](const Dim& a, const Dim& b) { return !differ(a, b); };
  require(std::ranges::equal(node.dims(input), expected, may_match), "{} must have the shape {}, got {}", name,
          expected, node.dims(input));
}

void expect_one_element(const Inference& node, size_t input, std::string_view name) {
  if (!node.has_input(input)) return;
  require(!differ(product(node.dims(input)), 1), "{} must have one element, got {}", name, node.dims(input));
}

void expect_broadcasts_to(const Inference& node, size_t input, std::string_view name, const Dims& target) {
  if (!node.has_input(input)) return;
  const Dims& dims = node.dims(input);
  const auto may_fit = [](const Dim& from, const Dim& to) { return !differ(from, 1) || !differ(from, to); };
  require(dims.size() <= target.size() && std::equal(dims.begin(), dims.end(), target.end() - dims.size(), may_fit),
          "{} must broadcast to {}, got {}", name, target, dims);
}

Dim divide_evenly(const Dim& total, const Dim& parts, std::string_view name) {
  if (parts.is_constant()) {
    require(parts.value() > 0 && (!total.is_constant() || total.value() % parts.value() == 0),
            "{} must divide into {} equal parts, got {}", name, parts, total);
  }
  return floor_div(total, parts);
}

size_t choice_index(const Operation& operation, std::string_view name,
                    std::initializer_list<std::string_view> choices) {
  const std::string_view given = operation.get_string(name, *choices.begin());
  const auto* found = std::ranges::find(choices, given);
  if (found != choices.end()) return found - choices.begin();
  fail(ErrorCode::InvalidArgument, "{} must be one of {}, got '{}'", name, join(choices, ", "), given);
}

}  // namespace tenspeed
