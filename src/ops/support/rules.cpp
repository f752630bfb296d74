#include "ops/support/rules.h"

#include <algorithm>
#include <numeric>

#include "core/check.h"

namespace tenspeed {

std::optional<Dims> list_of(const Inference& node, size_t input, std::string_view attribute) {
  if (!node.has_input(input)) {
    const std::span<const int64_t> values = node.op.get_ints(attribute);
    return Dims(values.begin(), values.end());
  }
  require(is_integer(node.dtype(input)) && node.rank(input) <= 1, "input {} must be a list of integers, got {}", input,
          node.type(input));
  return node.contents(input);
}

std::optional<Shape> constant_list_of(const Inference& node, size_t input, std::string_view attribute) {
  const std::optional<Dims> list = list_of(node, input, attribute);
  return list ? to_shape(*list) : std::nullopt;
}

Dim scalar_of(const Inference& node, size_t input) {
  require(is_integer(node.dtype(input)), "input {} must be an integer, got {}", input, node.type(input));
  require_one_element(node, input);
  const std::optional<Dims> contents = node.contents(input);
  return contents ? contents->front() : Dim::unknown();
}

void require_one_element(const Inference& node, size_t input) {
  if (!node.has_input(input)) return;
  require(!differ(product(node.dims(input)), 1), "input {} must have one element, got {}", input, node.type(input));
}

void require_dtype(const Inference& node, size_t input, DType dtype) {
  require(node.dtype(input) == dtype, "input {} must be {}, got {}", input, dtype, node.dtype(input));
}

void require_rank(const Inference& node, size_t input, int64_t least, int64_t most) {
  if (node.rank(input) >= least && node.rank(input) <= most) return;
  require(least != most, "input {} must have rank {}, got {}", input, least, node.type(input));
  fail(ErrorCode::InvalidArgument, "input {} must have rank {} to {}, got {}", input, least, most, node.type(input));
}

void require_least_rank(const Inference& node, size_t input, int64_t least) {
  require(node.rank(input) >= least, "input {} must have rank {} or more, got {}", input, least, node.type(input));
}

void require_sizes(const Dims& dims, std::string_view what) {
  for (const Dim& dim : dims) {
    require(!dim.is_constant() || dim.value() >= 0, "{} must not be negative, got {}", what, dims);
  }
}

bool differ(const Dims& a, const Dims& b) {
  return !std::ranges::equal(a, b, [](const Dim& x, const Dim& y) { return !differ(x, y); });
}

Shape resolve_axes(Shape axes, int64_t rank) {
  SmallVector<bool, 16> seen(rank, false);
  for (int64_t& axis : axes) {
    axis = static_cast<int64_t>(resolve_axis(axis, rank));
    require(!seen[axis], "axis {} is given twice", axis);
    seen[axis] = true;
  }
  return axes;
}

Shape first_axes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

void keep_contents(Inference& node) {
  if (std::optional<Dims> contents = node.contents(0)) node.set_contents(0, std::move(*contents));
}

}  // namespace tenspeed
