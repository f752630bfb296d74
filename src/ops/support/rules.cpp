#include "ops/support/rules.h"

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

Dim scalar_of(const Inference& node, size_t input, std::string_view name) {
  require(is_integer(node.dtype(input)), "{} must be an integer, got {}", name, node.type(input));
  expect_one_element(node, input, name);
  const std::optional<Dims> contents = node.contents(input);
  return contents ? contents->front() : Dim::unknown();
}

void require_sizes(const Dims& dims, std::string_view what) {
  for (const Dim& dim : dims) {
    require(!dim.is_constant() || dim.value() >= 0, "{} must not be negative, got {}", what, dims);
  }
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
